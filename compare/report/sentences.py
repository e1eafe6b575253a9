"""What every format says in the same words. Users' text is not escaped yet."""

from collections import Counter

from compare.errors import Exit
from compare.parsers.error_text import cause_of
from compare.records.jobs import ROLES, Role
from compare.records.metrics import MODES, PHASES, headline_metrics
from compare.records.results import PASSING, Comparison, Gaps, ModelResult, NodeDiff, NodeGroup
from compare.records.samples import FILES_CHANGED, SAME_ON_BOTH_SIDES, UNIMPLEMENTED, StartedBuild
from compare.report import answers, figures, functions, text

NOBODYS_FAULT = (FILES_CHANGED, "config", "stored", "harness", "outputs", "judging")  # stages
OFFSET_WORTH_SAYING = 0.1
HEADLINES = {
    Exit.REGRESSED: "Regression found",
    Exit.NOT_MEASURED: "Not everything could be measured",
    Exit.SUSPECT: "Undecided",
}


def build_line(comparison: Comparison, role: Role) -> str:
    return described(
        comparison.run.builds[role], comparison.effective[role], comparison.run.settings.mode
    )


def described(started: StartedBuild, effective: dict[str, str], mode: str) -> str:
    build = started.config
    parts = [f"{build.runtime} {started.version or effective.get('version', '')}".strip()]
    parts += [f"revision {build.revision}"] if build.revision else []
    parts += [effective[key] for key in ("device", "precision") if key in effective]
    for key in ("threads", "streams") if mode == "throughput" else ("threads",):
        if key in effective:
            parts.append(f"{effective[key]} {key[:-1] if effective[key] == '1' else key}")
    if started.stored_on:
        parts.append("stored")
    return ", ".join(parts)


def differences(comparison: Comparison) -> str:
    return "; ".join(f"{d.setting} {d.ref} -> {d.target}" for d in comparison.differences)


def build_facts(comparison: Comparison) -> list[str]:
    facts = [f"{role}: {build_line(comparison, role)}" for role in ROLES]
    words = differences(comparison)
    return [*facts, f"settings that differ: {words}"] if words else facts


def verdict(model: ModelResult, main: str) -> str:
    """A model's verdict, with the gates behind it where the main metric is not one."""
    others = [] if main in model.because else list(model.because)
    if model.accepted:
        others.append("accepted")
    return f"{model.verdict} ({', '.join(others)})" if others else model.verdict


def failure(model: ModelResult) -> str:
    assert model.error
    if model.error.stage in NOBODYS_FAULT:
        return f"not measured: {text.one_line(model.error.message)}"
    who = "both sides" if model.error.side == "both" else f"the {model.error.side}"
    return f"{who} failed at {model.error.stage}: {cause(model.error.message)}"


def cause(message: str) -> str:
    """A runtime's error, less what comes before its cause."""
    return text.printable(cause_of(message))


def node_name(group: NodeGroup) -> str:
    return group.pattern or text.names(group.sources or group.target or group.ref)


def node_title(group: NodeGroup) -> str:
    return f"{group.label} {node_name(group)}"


def node_share(group: NodeGroup) -> str:
    if group.share is None:
        return f"in {group.phase}" if group.phase else ""
    whose = f"{group.phase}'s" if group.phase else "the"
    return f"{group.share:.0%} of {whose} change"


def node_cause(group: NodeGroup) -> str:
    return ": ".join(filter(None, [group.cause, group.evidence]))


def guilty_node(group: NodeGroup) -> str:
    like = max(group.ref_us, group.target_us) / 1000
    times = " -> ".join(text.duration(us / 1000, like) for us in (group.ref_us, group.target_us))
    facts = ", ".join(filter(None, [times, node_share(group)]))
    why = node_cause(group)
    return f"{node_title(group)}: {facts}" + (f" ({why})" if why else "")


def offsets(model: ModelResult) -> list[NodeGroup]:
    """The nodes that got faster or went away, where they hide much of what the guilty ones add."""
    gains = model.nodes.gains if model.nodes and model.guilty else []
    saved_us, added_us = (abs(sum(g.added_us for g in each)) for each in (gains, model.guilty))
    return gains if saved_us > OFFSET_WORTH_SAYING * added_us else []


def blamed_nodes(model: ModelResult, most: int) -> list[str]:
    gains = [f"offset by {guilty_node(group)}" for group in offsets(model)[:2]]
    return [*map(guilty_node, model.guilty[:most]), *gains]


def explained(diff: NodeDiff, whose: str = "the model") -> str:
    if diff.phases:
        return " ".join(filter(None, (explained(each, name) for name, each in diff.phases.items())))
    if diff.explained is None or diff.change_us is None:
        return ""
    change = text.duration(diff.change_us / 1000, sign=True)
    share = "all" if diff.explained > 1 else f"{diff.explained:z.0%}"
    return f"The nodes explain {share} of {whose}'s change of {change}."


def outcome(model: ModelResult, main: str) -> str:
    """One model in one sentence."""
    if model.error:
        return f"{model.verdict}: {failure(model)}"
    names = model.because if model.because == ["outputs"] else [*model.because, main]
    shown = [name for name in dict.fromkeys(names) if name in model.metrics]
    parts = [f"{name} {figures.change_with_interval(model.metrics[name])}" for name in shown]
    if model.outputs.verdict == "differ":
        parts.append("outputs differ")
    return ": ".join(filter(None, [model.verdict, ", ".join(parts)]))


def beyond_the_table(comparison: Comparison, model: ModelResult) -> list[str]:
    """What else a verdict rests on: files, sizes, answers, and figures that have no column."""
    columns = [comparison.main, *other_metrics(comparison)]
    named = [name for name in comparison.rule.named_gates if name not in columns]
    failing = [name for name in model.because if model.verdict == "regressed" and name not in MODES]
    if model.record.files:  # two files are chosen between on more than their ratios
        named += ["load", "rss"]
    if model.main in PHASES and not comparison.rule.is_about_answers:
        named += [*PHASES, "throughput"]
    lines = [*functions.sentences(model.functions), *_files(model), *_slower_sizes(model)]
    lines += [
        f"{name}: {figures.before_and_after(name, result)}, "
        f"{figures.change_with_interval(result)}, {result.verdict}"
        for name, result in model.metrics.items()
        if name != comparison.main and name in named + failing
    ]
    lines += answers.lines(model, is_in_the_table=comparison.rule.is_about_answers)
    if model.ungated and model.verdict not in PASSING:  # or else each has a note
        lines.append(f"worse, and not gated without --gate +{','.join(model.ungated)}")
    return lines


def _files(model: ModelResult) -> list[str]:
    files = [
        f"{each.name} ({each.precision}, {text.amount(each.mib, 'MiB')})"
        for each in model.record.files.values()
    ]
    return [f"files: {' -> '.join(files)}"] if files else []


def _slower_sizes(model: ModelResult) -> list[str]:
    if not (model.sizes and (slower := model.sizes.slower)):
        return []
    sizes = " to ".join(dict.fromkeys(f"{size:,}" for size in (slower.least, slower.most)))
    return [
        f"only some sizes are slower: {text.change(slower.ratio)} where {model.sizes.name} is "
        f"{sizes}, and {text.change(model.sizes.rest_ratio)} for the rest"
    ]


def calls(comparison: Comparison) -> str:
    """How many calls stand behind the models' verdicts, and what that many cannot rule out."""
    known = [model.calls for model in comparison.models if model.calls]
    if not known or comparison.rule.is_about_answers:
        return ""
    least, most = (pick(each.total for each in known) for pick in (min, max))
    total = f"{least:,}" if least == most else f"{least:,} to {most:,}"
    shortest = min(each.per_process for each in known)
    return (
        f"{total} calls a side stand behind {'the' if len(known) == 1 else 'each'} verdict, as few "
        f"as {shortest:,} in a process. That cannot rule out a stall rarer than 1 call in "
        f"{shortest:,}, or a change that comes later; --iterations looks further"
    )


def other_metrics(comparison: Comparison) -> list[str]:
    """The columns beside the main metric."""
    names = headline_metrics()
    return [name for name in names if name != comparison.main and name in comparison.geomean]


def geomeans(comparison: Comparison) -> str:
    main, means = comparison.main, comparison.geomean
    if main not in means or comparison.rule.is_about_answers:
        return ""
    names = (main, *other_metrics(comparison))
    parts = [f"{name} {figures.change_with_interval(means[name])}" for name in names]
    return f"geomean of {means[main].count:,}: {', '.join(parts)}"


def shared_causes(comparison: Comparison) -> list[str]:
    """What costs most across the suite, where there is more than one model to look across."""
    regressed = sum(model.verdict == "regressed" for model in comparison.models)
    if regressed < 2 or not (comparison.causes and comparison.shown):  # cases are their own cause
        return []
    notable = [
        each for each in comparison.causes if each.weight >= comparison.causes[0].weight / 10
    ]
    top = [
        each
        for kind in ("operator", "kernel")
        for each in [c for c in notable if c.kind == kind][:3]
    ]
    return [
        f"{each.label} ({each.cause}) adds a median {each.slowdown:,.0%} to "
        f"{len(each.models):,} of the {regressed:,} regressed models"
        for each in top
    ]


def headline(comparison: Comparison) -> str:
    return HEADLINES.get(comparison.exit_code) or _no_regression(comparison)


def _no_regression(comparison: Comparison) -> str:
    has_known = any(model.accepted for model in comparison.models)
    return "No new regression found" if has_known else "No regression found"


def _brief(model: ModelResult) -> str:
    return text.shortened(model.name, 40)


def closing(comparison: Comparison) -> str:
    def having(*verdicts: str) -> list[str]:
        return [_brief(model) for model in comparison.counted if model.verdict in verdicts]

    builds, total = comparison.run.builds, text.counted(len(comparison.counted), "model")
    stopped = [f"The {role} does not start." for role in ROLES if builds[role].error]
    if stopped:
        return "Neither build starts." if len(stopped) == 2 else stopped[0]
    regressed = [_brief(m) for m in comparison.models if m.verdict == "regressed" and m.exit_code]
    accepted = [_brief(model) for model in comparison.models if model.accepted]
    parts = [answers.closing(comparison.counted)] if comparison.rule.is_about_answers else []
    if regressed:
        parts.append(f"{len(regressed):,} of {total} regressed: {text.names(regressed)}.")
    elif comparison.exit_code == Exit.REGRESSED and not any(
        model.exit_code == Exit.REGRESSED for model in comparison.models
    ):
        parts.append(f"The geomean of {total} regressed.")
    elif measured := having("regressed", "improved", "unchanged", "inconclusive"):
        parts.append(f"{_no_regression(comparison)} in {text.counted(len(measured), 'model')}.")
    if accepted:
        parts.append(f"{len(accepted):,} accepted: {text.names(accepted)}.")
    for label, found in (("failed", having("failed")), ("undecided", having("inconclusive"))):
        if found:
            parts.append(f"{len(found):,} {label}: {text.names(found, 10)}.")
    for label in ("improved", "fixed", "added", "removed", "skipped"):
        if found := having(label):
            parts.append(f"{len(found):,} {label}.")
    parts += _quietly_skipped(comparison) + _open_outputs(comparison) + _gaps(comparison.gaps)
    return " ".join(filter(None, parts)) or "This shard has no models."


def _quietly_skipped(comparison: Comparison) -> list[str]:
    reasons = Counter(model.record.reason_skipped for model in comparison.models)
    parts = []
    if same := reasons[SAME_ON_BOTH_SIDES]:
        is_all = same == len(comparison.models) and not comparison.gaps.unattempted
        parts += ["No model changed."] if is_all else []
        parts.append(f"{same:,} skipped, as the same on both sides.")
    if reasons[UNIMPLEMENTED]:
        parts.append(f"{reasons[UNIMPLEMENTED]:,} skipped, which neither build implements.")
    return parts


def _open_outputs(comparison: Comparison) -> list[str]:
    """Name the models whose outputs are gated, and neither match nor differ."""
    is_said = comparison.rule.is_about_answers or "outputs" in comparison.gaps.idle_gates
    if "outputs" not in comparison.rule.gates or is_said:
        return []
    tried = [model for model in comparison.models if model.record.outputs and not model.error]
    return [
        f"Outputs {label}: {text.names(found, 10)}."
        for verdict, label in (("inconclusive", "undecided"), ("not checked", "not checked"))
        if (found := [_brief(model) for model in tried if model.outputs.verdict == verdict])
    ]


def _gaps(gaps: Gaps) -> list[str]:
    parts = []
    if gaps.idle_gates:
        parts.append(f"Not checked: {text.names(gaps.idle_gates, 10)}.")
    if gaps.unattempted:
        parts.append(f"{gaps.unattempted:,} not attempted.")
    if gaps.missing_shards:
        parts.append(f"{text.counted(len(gaps.missing_shards), 'shard')} missing.")
    if gaps.is_empty:
        parts.append("Nothing was compared.")
    return parts
