"""What `--dry-run` prints."""

from collections.abc import Mapping, Sequence

from compare.config.secrets import concealed
from compare.records.jobs import Build, Job, Role
from compare.records.metrics import METRICS, threshold_text
from compare.records.rule import Rule
from compare.report.wording import text


def render(
    builds: Mapping[Role, Build],
    rule: Rule,
    jobs: Sequence[Job],
    skipped: Mapping[str, str],
    unmatched_filters: Sequence[str],
) -> str:
    """Render the plan. `skipped` says, by id, why a model would not be measured."""
    builds = {role: concealed(build) for role, build in builds.items()}
    lines = [f"{role:<8}{build.name}  {_build(build)}" for role, build in builds.items()]
    gates = (
        f"{gate} {threshold_text(gate, rule.threshold(gate))}" if gate in METRICS else gate
        for gate in rule.gates
    )
    lines += [f"gates   {', '.join(gates)}; {rule.main} mode", ""]
    width = min(40, max((len(job.name) for job in jobs), default=0))
    for job in jobs:
        line = f"{job.name:<{width}}  {job.source}"
        if job.id in skipped:
            line += f"  ({skipped[job.id]})"
        elif len(job.models) < len(job.builds):
            line += f"  (only in the {next(iter(job.models))})"
        lines.append(line)
    lines += [f"No model matches {term!r}, so the run would exit 3." for term in unmatched_filters]
    count = sum(job.id not in skipped and len(job.models) == len(job.builds) for job in jobs)
    lines += [
        "",
        f"Would measure {text.counted(count, 'model')}. No build was installed or started.",
    ]
    return "".join(text.printable(line) + "\n" for line in lines)


def _build(build: Build) -> str:
    place = " ".join(build.packages) or build.bin_folder or build.python or "this environment"
    return f"{build.runtime} on {build.device}, from {place}"
