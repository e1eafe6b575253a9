"""Builds, verdicts and nodes in words. Users' text is not escaped yet."""

from compare.parsers.error_text import cause_of
from compare.records.jobs import ROLES, Role
from compare.records.metrics import MODES, headline_metrics
from compare.records.node_diffs import NodeDiff, NodeGroup
from compare.records.results import Comparison, ModelResult
from compare.records.samples import NOBODYS_FAULT, Failure, Record, StartedBuild
from compare.report.wording import figures, text
from compare.worker.registry import KINDS

MAX_NAME_LENGTH = 80
MAX_DIFFERENCES = 8
OFFSET_WORTH_SAYING = 0.1


def build_line(comparison: Comparison, role: Role) -> str:
    return described(
        comparison.run.builds[role], comparison.effective[role], comparison.run.settings.mode
    )


def described(started: StartedBuild, effective: dict[str, str], mode: str) -> str:
    build = started.config
    parts = [f"{build.runtime} {started.version or effective.get('version', '')}".strip()]
    if build.bin_folder and build.runtime in KINDS and not KINDS[build.runtime].is_tool:
        parts.append("Python bindings")
    parts += [f"revision {build.revision}"] if build.revision else []
    parts += [effective[key] for key in ("device", "precision") if key in effective]
    for key in ("threads", "streams") if mode == "throughput" else ("threads",):
        if key in effective:
            parts.append(f"{effective[key]} {key[:-1] if effective[key] == '1' else key}")
    if started.stored_on:
        parts.append("stored")
    return ", ".join(parts)


def differences(comparison: Comparison) -> str:
    said = [
        f"{d.setting} {d.ref} -> {d.target}" if d.ref != d.target else f"{d.setting} {d.ref}"
        for d in comparison.differences
    ]
    rest = len(said[MAX_DIFFERENCES:])
    return "; ".join(said[:MAX_DIFFERENCES] + [f"{rest:,} more are in report.json"] * bool(rest))


def build_facts(comparison: Comparison) -> list[str]:
    facts = [f"{role}: {build_line(comparison, role)}" for role in ROLES]
    words = differences(comparison)
    return [*facts, f"settings that differ: {words}"] if words else facts


def brief_name(model: ModelResult) -> str:
    return text.shortened(model.name, MAX_NAME_LENGTH)


def gates_behind(model: ModelResult, main: str | None) -> list[str]:
    """List the gates behind a verdict, less throughput where it only follows the main metric."""
    repeats_main = main != "throughput" and main in model.because
    return [name for name in model.because if not (name == "throughput" and repeats_main)]


def reasons(model: ModelResult, main: str) -> str:
    """Name the gates behind a verdict. Return nothing if that is only the main metric."""
    gates = gates_behind(model, main)
    return "" if gates == [main] else ", ".join(gates)


def verdict(model: ModelResult, main: str) -> str:
    """Give the verdict with its reasons. `unchanged` is of the main metric, so name other gains."""
    gains = [
        f"better {name}"
        for name in headline_metrics()
        if model.verdict == "unchanged" and name not in MODES and name in model.metrics
        if model.metrics[name].verdict == "improved"
    ]
    accepted = "accepted" if model.accepted else ""
    why = ", ".join(filter(None, [reasons(model, main), *gains, accepted]))
    return f"{model.verdict} ({why})" if why else model.verdict


def skip_reason(record: Record) -> str:
    reasons = {
        "requires": f"this host lacks {', '.join(record.lacking)}",
        "same": "its files, settings and builds are the same on both sides",
        "unimplemented": "no build implements it",
    }
    return reasons.get(record.reason_skipped or "", "")


def failure_message(error: Failure) -> str:
    """Return a failure's message. The failures that judging finds come without one."""
    if error.stage == "judging":
        return f"its samples gave {error.message}"
    return error.message or "the two sides share no figure of speed or memory"


def failure(model: ModelResult) -> str:
    assert model.error
    if model.error.stage in NOBODYS_FAULT:
        return f"not measured: {text.one_line(failure_message(model.error))}"
    who = "both sides" if model.error.side == "both" else f"the {model.error.side}"
    return f"{who} failed at {model.error.stage}: {cause(failure_message(model.error))}"


def cause(message: str) -> str:
    """Return the cause in a runtime's error, without the wrapping around it."""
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
    """Return the nodes that got faster or went away, if they offset much of the added time."""
    gains = model.nodes.gains if model.nodes and model.guilty else []
    saved_us, added_us = (abs(sum(g.added_us for g in each)) for each in (gains, model.guilty))
    return gains if saved_us > OFFSET_WORTH_SAYING * added_us else []


def explained(diff: NodeDiff, whose: str = "the model") -> str:
    if diff.phases:
        return " ".join(filter(None, (explained(each, name) for name, each in diff.phases.items())))
    if diff.explained is None or diff.change_us is None:
        return ""
    change = text.duration(diff.change_us / 1000, sign=True)
    share = "all" if diff.explained > 1 else f"{diff.explained:z.0%}"
    return f"The nodes explain {share} of {whose}'s change of {change}."


def outcome(model: ModelResult, main: str) -> str:
    """Describe one model in one sentence."""
    if model.error:
        return f"{model.verdict}: {failure(model)}"
    names = model.because if model.because == ["outputs"] else [*model.because, main]
    shown = [name for name in dict.fromkeys(names) if name in model.metrics]
    parts = [f"{name} {figures.change_with_interval(model.metrics[name])}" for name in shown]
    if model.outputs.verdict == "differ":
        parts.append("outputs differ")
    return ": ".join(filter(None, [model.verdict, ", ".join(parts)]))


def calls(comparison: Comparison) -> str:
    """Say how many calls the verdicts rest on, and what that many calls cannot rule out."""
    known = [model.calls for model in comparison.models if model.calls]
    if not known:
        return ""
    least, most = (pick(each.total for each in known) for pick in (min, max))
    total = f"{least:,}" if least == most else f"{least:,} to {most:,}"
    shortest = min(each.per_process for each in known)
    return (
        f"{total} calls a side stand behind {'the' if len(known) == 1 else 'each'} verdict, as few "
        f"as {shortest:,} in a process. That cannot rule out a stall rarer than 1 call in "
        f"{shortest:,}, or a change that comes later; --iterations looks further"
    )


def shared_causes(comparison: Comparison) -> list[str]:
    """Describe what costs most across the suite, if several models regressed."""
    regressed = sum(model.verdict == "regressed" for model in comparison.models)
    # an operator's case needs none
    if regressed < 2 or not (comparison.causes and comparison.shown):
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
