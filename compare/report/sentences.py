"""What every format says in the same words. Users' text is not escaped yet."""

from compare.records.jobs import ROLES, Role
from compare.records.results import Comparison, Exit, ModelResult, NodeGroup
from compare.report import text


def build_line(comparison: Comparison, role: Role) -> str:
    started, effective = comparison.run.builds[role], comparison.effective[role]
    build = started.config
    parts = [f"{build.runtime} {started.version or ''}".strip()]
    parts += [f"revision {build.revision}"] if build.revision else []
    parts += [effective[key] for key in ("device", "precision") if key in effective]
    for key in ("threads", "streams") if comparison.rule.main == "throughput" else ("threads",):
        if key in effective:
            parts.append(f"{effective[key]} {key[:-1] if effective[key] == '1' else key}")
    return ", ".join(parts)


def differences(comparison: Comparison) -> str:
    return "; ".join(f"{d.setting} {d.ref} -> {d.target}" for d in comparison.differences)


def verdict(model: ModelResult, main: str) -> str:
    """With the gates behind it, where the main metric is not one."""
    others = model.because if model.because and main not in model.because else []
    return f"{model.verdict} ({', '.join(others)})" if others else model.verdict


def failure(model: ModelResult) -> str:
    assert model.error
    who = "both sides" if model.error.side == "both" else f"the {model.error.side}"
    return f"{who} failed at {model.error.stage}: {text.one_line(model.error.message)}"


def node_name(group: NodeGroup) -> str:
    return text.names(group.sources or group.target or group.ref)


def node_cause(group: NodeGroup) -> str:
    return ": ".join(filter(None, [group.cause, group.evidence]))


def closing(comparison: Comparison) -> str:
    def having(*verdicts: str) -> list[str]:
        return [model.name for model in comparison.models if model.verdict in verdicts]

    builds, total = comparison.run.builds, text.counted(len(comparison.models), "model")
    stopped = [f"The {role} does not start." for role in ROLES if builds[role].error]
    if stopped:
        return " ".join(stopped)
    regressed = [m.name for m in comparison.models if m.verdict == "regressed" and m.exit_code]
    parts = []
    if regressed:
        parts.append(f"{len(regressed):,} of {total} regressed: {text.names(regressed)}.")
    elif comparison.exit_code == Exit.REGRESSED and not any(
        model.exit_code == Exit.REGRESSED for model in comparison.models
    ):
        parts.append(f"The geomean of {total} regressed.")
    elif measured := having("regressed", "improved", "unchanged", "inconclusive"):
        parts.append(f"No regression found in {text.counted(len(measured), 'model')}.")
    for label, found in (("failed", having("failed")), ("undecided", having("inconclusive"))):
        if found:
            parts.append(f"{len(found):,} {label}: {text.names(found, 10)}.")
    for label in ("improved", "fixed", "added", "removed", "skipped"):
        if found := having(label):
            parts.append(f"{len(found):,} {label}.")
    if comparison.unattempted:
        parts.append(f"{comparison.unattempted:,} not attempted.")
    return " ".join(parts)
