"""A repro's files, and what the terminal says of it."""

import json
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from compare import telemetry
from compare.diagnose.findings import Cut, Repro
from compare.diagnose.report import cures, graph_changes
from compare.parsers.error_text import cause_of
from compare.records.jobs import ROLES
from compare.records.metrics import METRICS, phases
from compare.records.outputs import OutputError
from compare.records.results import MetricResult
from compare.records.samples import Failure
from compare.redaction import VARIABLE
from compare.report.formats.screen import INDENT, wrapped
from compare.report.formats.templating import fill
from compare.report.wording import (
    figures,
    functions,
    output_details,
    output_lines,
    sentences,
    settings,
    text,
)
from compare.report.wording.text import markdown

MAX_ERROR_LENGTH = 4000
# repro.py prints these in their own units, and a time for any other metric.
IN_OWN_UNITS = (
    *("rss", "rss_growth", "cpu"),
    *("page_faults", "voluntary_switches", "involuntary_switches"),
)


def render_all(found: Repro) -> Iterator[tuple[str, str]]:
    """Yield each file's name and content."""
    yield "repro.json", _json(found)
    if found.cut:
        yield "repro.py", _script(found, found.cut)
        yield "report.md", _bug_report(found, found.cut)
    else:
        yield "report.md", graph_changes.report(found)


def summary(found: Repro, output: Path) -> str:
    where = text.printable(str(output))
    if found.changes is not None:
        lines = _wrapped(*graph_changes.summary(found))
        lines.append(f"report.md and repro.json are in {where}")
    elif found.cut is None:
        subject = "the failure" if found.symptom == "failure" else f"worse {found.symptom}"
        hint = "It may come and go, or be in another node than one given as NODE."
        outcome = f"No repro: nothing that was tried shows {subject}. {hint}"
        if found.unproven:
            outcome = (
                f"Not proven: {found.unproven} showed {subject}, "
                "but nothing that could be written passed a full trial. Run it again with more "
                "--max-time, or on a quieter machine."
            )
        lines = _wrapped(outcome, *found.notes)
    else:
        shown = f"{_subject(found.cut)} shows it: {_reading(found, found.cut)}."
        lines = _wrapped(shown, *_findings(found), *found.notes)
        lines += ["", *_cure_lines(found), ""]
        lines.append(f"The model, its inputs, repro.py, report.md and repro.json are in {where}")
    return "\n".join(lines) + "\n"


def _wrapped(*paragraphs: str) -> list[str]:
    return [line for each in paragraphs for line in wrapped(each, most=12)]


def _cure_lines(found: Repro) -> list[str]:
    if found.cure is None:
        return _wrapped(f"{cures.none_found(found)} {cures.tried_in_brief(found)}")
    return [
        *_wrapped(f"A cure: {settings.in_brief(found.cure.keys)}. {cures.cost(found, found.cure)}"),
        "In the target's config:",
        _code_block(settings.config_lines(found.cure.keys)),
        "In your own code:",
        _code_block(settings.code_lines(found.cure.keys, found.cure.code)),
    ]


def _json(found: Repro) -> str:
    cut, cure = found.cut, found.cure
    changed = [each.target or each.ref for each in found.changes or []]
    main = cure and cure.result.main
    cost = cure.result.metrics[main] if cure and main else None
    fields = {
        "symptom": found.symptom,
        "nodes": [name for name, _ in cut.nodes] if cut else changed,
        "node": found.culprit and found.culprit.name,
        "model": cut and cut.file,
        "cure": cure and cure.keys,
        "cure_cost": cost
        and {"metric": main, "ratio": cost.ratio, "low": cost.low, "high": cost.high},
        "tried": [{"keys": keys, "outcome": outcome} for keys, outcome in found.tried],
        "functions": list(map(functions.fields, found.functions)),
        "changes": graph_changes.fields(found),
        "notes": found.notes,
    }
    return json.dumps(fields, indent=1, allow_nan=False) + "\n"


def _script(found: Repro, cut: Cut) -> str:
    builds = {role: found.comparison.run.builds[role].config for role in ROLES}
    return fill(
        "repro.py.jinja",
        symptom=found.symptom,
        cut=cut,
        maps=[each.name[: -len(".keys")] for each in cut.inputs if each.name.endswith(".keys")],
        runtimes={role: build.runtime for role, build in builds.items()},
        env={role: each.variables for role, each in found.environments.items()},
        folders={role: each.folders for role, each in found.environments.items() if each.folders},
        needs_variables=bool(_needed_variables(found)),
        no_telemetry=telemetry.CHILD_SWITCHES,
        code={role: list(map(_reading_variables, lines)) for role, lines in found.code.items()},
        timeout_s=round(found.comparison.run.settings.timeout_s),
        rate=found.model.record.models["target"].rate,
        unit=METRICS[found.symptom].unit if found.symptom in IN_OWN_UNITS else "ms",
    )


def _needed_variables(found: Repro) -> list[str]:
    """List the variables that the script reads, since their values are not written into it."""
    return list(dict.fromkeys(VARIABLE.findall(repr([found.environments, found.code]))))


def _reading_variables(line: str) -> str:
    """Have a line of code read each `${VAR}` in its strings from the environment."""
    return re.sub(r"'[^']*'", lambda m: f"expanded({m[0]})" if "${" in m[0] else m[0], line)


def _bug_report(found: Repro, cut: Cut) -> str:
    run, name = found.comparison.run, markdown(found.model.name)
    facts = sentences.build_facts(found.comparison)
    host, python = found.model.record.host, run.builds["target"].python
    facts.append(f"host: {host.cpu}, {host.system}, Python {python}")
    facts += [f"{each.name}: {each.dtype} {each.shape}" for each in cut.inputs]
    origin = f"is {name}" if cut.is_whole else f"has {_size(cut)}, cut from {name}"
    inputs = "`inputs.npz` holds" if cut.requests == 1 else "`requests/` holds"
    parts = [
        f"# {markdown(_title(found, cut))}",
        f"The attached `{cut.file}` {origin}. {inputs} the tensors that it is given there. "
        f"On it, {markdown(_reading(found, cut))}.",
        "\n".join(f"- {markdown(fact)}" for fact in [*facts, *_findings(found), *found.notes]),
        "## To reproduce",
        _code_block(_commands(found)),
    ]
    if isinstance(cut.evidence, Failure):
        parts += ["## The error", _code_block(cut.evidence.message[:MAX_ERROR_LENGTH].splitlines())]
    parts += _whole_model(found, cut)
    if found.functions:
        parts += ["## Native functions", "CPU time per inference of the attached model."]
        parts.append(functions.markdown_table(found.functions))
    return "\n\n".join([*parts, "## Workaround", *_workaround(found)]) + "\n"


def _whole_model(found: Repro, cut: Cut) -> list[str]:
    model = found.model
    if isinstance(cut.evidence, OutputError):
        return ["## In the whole model", markdown(_capitalised(output_lines.detail(model)))]
    if not isinstance(cut.evidence, MetricResult):
        return []
    change = figures.change_with_interval(model.metrics[found.symptom])
    names = {name for name, _ in cut.nodes}
    phase = found.symptom if found.symptom in phases() else model.main
    rows = [
        [
            markdown(sentences.node_title(group)),
            *(text.duration(us / 1000) for us in (group.ref_us, group.target_us)),
            *map(markdown, (group.ref_kernel, group.target_kernel, group.cause or "")),
        ]
        for group in (model.nodes.groups if model.nodes else [])
        if names.intersection(group.sources) and group.phase in (None, phase)
    ]
    header = ["node", "ref", "target", "ref kernel", "target kernel", "cause"]
    return [
        "## In the whole model",
        f"Its {found.symptom} changes by {change}.",
        *([text.markdown_table(header, rows[:10], range(1, 3))] if rows else []),
        f"The cut's figures come from {cut.evidence.count} pairs of processes that took turns on "
        "the same CPUs, with 95% intervals. `repro.py` is a plain loop, one request at a time.",
    ]


def _workaround(found: Repro) -> list[str]:
    if found.cure is None:
        rows = [[markdown(settings.in_brief(keys)), markdown(why)] for keys, why in found.tried]
        table = [text.markdown_table(["tried", "outcome"], rows, range(0))] if rows else []
        return [markdown(cures.none_found(found)), *table]
    return [
        _code_block(settings.code_lines(found.cure.keys, found.cure.code)),
        markdown(cures.cost(found, found.cure)),
        "In a compare-perf config, that is:",
        _code_block(settings.config_lines(found.cure.keys)),
    ]


def _labels(found: Repro) -> list[str]:
    builds = [found.comparison.run.builds[role] for role in ROLES]
    labels = [f"{each.config.runtime} {(each.version or '').split('-')[0]}" for each in builds]
    names = [each.config.name for each in builds]
    return next((each for each in (labels, names) if each[0] != each[1]), list(functions.SIDES))


def _title(found: Repro, cut: Cut) -> str:
    (ref, target), ops, evidence = _labels(found), _operators(cut) or found.model.name, cut.evidence
    if isinstance(evidence, Failure):
        verb = "load" if evidence.stage == "load" else "run"
        return f"{ops} fails to {verb} in {target}, but not in {ref}"
    if isinstance(evidence, OutputError):
        return f"{ops} gives other results in {target} than in {ref}"
    if found.symptom in ("latency", "throughput", *phases()) and evidence.ratio:
        factor = evidence.ratio ** METRICS[found.symptom].sign
        return f"{ops} is {factor:.2f}x slower in {target} than in {ref}"
    return f"{ops} has worse {found.symptom} in {target} than in {ref}"


def _findings(found: Repro) -> list[str]:
    runtime = found.comparison.run.builds["target"].config.runtime
    lines = [f"{each}." for each in functions.sentences(found.functions, _labels(found), runtime)]
    return [_capitalised(output_details.culprit(found.culprit)), *lines] if found.culprit else lines


def _capitalised(words: str) -> str:
    return f"{words[:1].upper()}{words[1:]}."


def _operators(cut: Cut) -> str:
    return text.names(list(dict.fromkeys(op for _, op in cut.nodes)))


def _size(cut: Cut) -> str:
    return f"{text.counted(len(cut.nodes), 'node')} ({_operators(cut)})"


def _subject(cut: Cut) -> str:
    return "Only the whole model" if cut.is_whole else f"A cut of {_size(cut)}"


def _reading(found: Repro, cut: Cut) -> str:
    evidence, when = cut.evidence, f" by call {cut.calls:,}" if cut.calls > 1 else ""
    if isinstance(evidence, Failure):
        cause = cause_of(evidence.message).rstrip(".")
        return f"the ref runs, and the target fails at {evidence.stage}{when}: {cause}"
    if isinstance(evidence, OutputError):
        how = evidence.mismatch and output_details.mismatch(evidence.mismatch)
        how = how or f"is {evidence.error:.2g} from the ref's (relative L2)"
        return f"the target's output '{evidence.name}' {how}{when}"
    values = figures.before_and_after(found.symptom, evidence)
    return f"{found.symptom} goes {values}, {figures.change_with_interval(evidence)}"


def _commands(found: Repro) -> list[str]:
    lines, pythons = [], []
    for role in ROLES:
        started = found.comparison.run.builds[role]
        build = started.config
        packages = build.packages or [f"{build.runtime}=={(started.version or '').split('-')[0]}"]
        if build.bin_folder:
            lines.append(f"# repro.py loads the {role} from its build folder: see FOLDERS in it")
            pythons.append(shlex.quote(build.python or "python"))
        elif any(re.search(r"[/\\]", package) for package in packages):
            lines.append(
                f"# {role.upper()}_PYTHON: one that imports {build.runtime} {started.version}"
            )
            pythons.append(f'"${role.upper()}_PYTHON"')
        else:
            packages = [*packages, f"numpy=={started.numpy}"] if started.numpy else packages
            lines.append(f"python -m venv {role} && {role}/bin/pip install {shlex.join(packages)}")
            pythons.append(f"{role}/bin/python")
    if names := _needed_variables(found):
        lines.append(f"# Set these variables first, whose values are left out: {', '.join(names)}")
    return [*lines, f"{pythons[0]} repro.py {' '.join(pythons)}"]


def _code_block(lines: list[str]) -> str:
    """Format an indented code block, which no content can end early."""
    return "\n".join(f"{INDENT}{text.printable(line)}".rstrip() for line in lines)
