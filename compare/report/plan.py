"""What `--dry-run` prints."""

from collections.abc import Mapping, Sequence

from compare.records.jobs import Build, Job, Role, Rule
from compare.report import text


def render(
    builds: Mapping[Role, Build], rule: Rule, jobs: Sequence[Job], skipped: Mapping[str, str]
) -> str:
    """`skipped` says, by id, why a model would not be measured."""
    lines = [f"{role:<8}{build.name}  {_build(build)}" for role, build in builds.items()]
    gates = (
        f"{g} {rule.thresholds[g] * 100:g}%" if g in rule.thresholds else g for g in rule.gates
    )
    lines += [f"gates   {', '.join(gates)}; {rule.main} mode", ""]
    width = min(40, max((len(job.name) for job in jobs), default=0))
    for job in jobs:
        alone = f"only in the {next(iter(job.models))}" * (len(job.models) < len(job.builds))
        remark = skipped.get(job.id, alone)
        lines.append(f"{job.name:<{width}}  {job.source}" + f"  ({remark})" * bool(remark))
    count = sum(job.id not in skipped and len(job.models) == len(job.builds) for job in jobs)
    lines += [
        "",
        f"Would measure {text.counted(count, 'model')}. No build was installed or started.",
    ]
    return "".join(text.printable(line) + "\n" for line in lines)


def _build(build: Build) -> str:
    place = " ".join(build.packages) or build.bin_folder or build.python or "this environment"
    return f"{build.runtime} on {build.device}, from {place}"
