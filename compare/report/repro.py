"""A repro's script, its bug report, and what the terminal says of it."""

import re
import shlex
from pathlib import Path

from compare import telemetry
from compare.records.jobs import ROLES, Role
from compare.records.metrics import METRICS
from compare.records.results import Repro
from compare.report import figures, sentences, text
from compare.report.templating import fill
from compare.report.terminal import wrapped
from compare.report.text import markdown


def script(found: Repro, code: dict[Role, list[str]]) -> str:
    env = {role: found.comparison.run.builds[role].config.env for role in ROLES}
    no_telemetry = telemetry.CHILD_SWITCHES
    return fill(
        "repro.py.jinja", model_file=found.model_file, env=env, no_telemetry=no_telemetry, code=code
    )


def summary(found: Repro, output: Path) -> str:
    size = f"{text.counted(len(found.nodes), 'node')} ({_operators(found)})"
    if found.cut.error:
        return _lines(f"No repro: on the widest cut, of {size}, {sentences.failure(found.cut)}")
    if found.cut.verdict != "regressed":
        record = found.model.record
        hint = "It needs more of the model, or it is in another node: name one as NODE."
        if record.models["ref"].path != record.models["target"].path:
            hint = "The sides ran different files, so the cause may be in the file."
        return _lines(f"No repro: even a cut of {size} gives {_reading(found)}. {hint}")
    where = f"The model, its inputs, repro.py and report.md are in {text.printable(str(output))}\n"
    return _lines(f"A cut of {size} shows it: {_reading(found)}.") + where


def bug_report(found: Repro) -> str:
    comparison, run = found.comparison, found.comparison.run
    ref, target = (run.builds[role] for role in ROLES)
    labels = [f"{b.config.runtime} {b.version}" for b in (ref, target)]
    if labels[0] == labels[1]:
        labels = [ref.config.name, target.config.name]
    main = comparison.rule.main
    whole, cut = found.model.metrics[main], found.cut.metrics[main]
    factor = (cut.ratio or 1) ** METRICS[main].sign
    facts = [f"{role}: {sentences.build_line(comparison, role)}" for role in ROLES]
    facts += [
        f"settings that differ: {words}" for words in [sentences.differences(comparison)] if words
    ]
    facts += [
        f"host: {found.cut.record.host.cpu}, {found.cut.record.host.system}, Python {target.python}"
    ]
    facts += [f"{each.name}: {each.dtype} {each.shape}" for each in found.cut.record.inputs]
    rows = [
        [
            markdown(f"{group.op} {sentences.node_name(group)}"),
            *(text.duration(us / 1000) for us in (group.ref_us, group.target_us)),
            *(
                markdown(each)
                for each in (group.ref_kernel, group.target_kernel, group.cause or "")
            ),
        ]
        for group in found.groups
    ]
    header = ["node", "ref", "target", "ref kernel", "target kernel", "cause"]
    parts = [
        markdown(f"{_operators(found)} is {factor:.2f}x slower in {labels[1]} than in {labels[0]}"),
        f"The attached `{found.model_file}` has {text.counted(len(found.nodes), 'node')}, cut from "
        f"{markdown(found.model.name)}. `inputs.npz` holds the tensors that reach "
        f"{'it' if len(found.nodes) == 1 else 'them'} there. It gives {_reading(found)}.",
        "\n".join(f"- {markdown(fact)}" for fact in facts),
        "## To reproduce",
        _code_block(_commands(found)),
        "## In the whole model",
        f"Its {main} changes by {figures.change_with_interval(whole)}.",
        text.markdown_table(header, rows, range(1, 3)),
        f"The figures come from {cut.count} pairs of processes that took turns on "
        "the same CPUs, with 95% intervals. `repro.py` is a plain loop, one request at a time.",
    ]
    return "# " + "\n\n".join(parts) + "\n"


def _lines(words: str) -> str:
    return "\n".join(wrapped(words)) + "\n"


def _operators(found: Repro) -> str:
    return text.names(list(dict.fromkeys(group.op for group in found.groups)))


def _reading(found: Repro) -> str:
    main = found.comparison.rule.main
    result = found.cut.metrics[main]
    return (
        f"{main} {figures.before_and_after(main, result)}, {figures.change_with_interval(result)}"
    )


def _commands(found: Repro) -> list[str]:
    lines, pythons = [], []
    for role in ROLES:
        started = found.comparison.run.builds[role]
        build = started.config
        packages = build.packages or [f"{build.runtime}=={(started.version or '').split('-')[0]}"]
        if build.bin_folder or any(re.search(r"[/\\]", package) for package in packages):
            lines.append(
                f"# {role.upper()}_PYTHON: one that imports {build.runtime} {started.version}"
            )
            pythons.append(f'"${role.upper()}_PYTHON"')
        else:
            lines.append(f"python -m venv {role} && {role}/bin/pip install {shlex.join(packages)}")
            pythons.append(f"{role}/bin/python")
    return [*lines, f"python repro.py {' '.join(pythons)}"]


def _code_block(lines: list[str]) -> str:
    """Indented, so that nothing within can end it."""
    return "\n".join(f"    {text.printable(line)}" for line in lines)
