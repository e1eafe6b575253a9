"""What a cure costs, or that there is none. Users' text is not escaped yet."""

from compare.diagnose.findings import Cure, Repro
from compare.report.wording import figures, text


def cost(found: Repro, cure: Cure) -> str:
    """Describe the cure's effect on the whole model's speed, and anything that it makes worse."""
    result, main = cure.result, cure.result.main or ""
    cured, uncured = result.metrics[main], found.model.metrics.get(main)
    words = f"With it, the whole model's {main} is {figures.change_with_interval(cured)} against "
    words += "the ref"
    if uncured and uncured.ratio and cured.ratio and uncured.count > 1:
        words += f", and {text.change(cured.ratio / uncured.ratio)} against the target without it"
    if result.verdict == "regressed":
        words += f". That leaves {text.names(result.because)} regressed"
    if result.outputs.verdict != "match":
        words += f". Its outputs are {result.outputs.verdict}"
    return f"{words}."


def none_found(found: Repro) -> str:
    tried = text.counted(len(found.tried), "change")
    if found.untried:
        return (
            f"No cure yet: time ran out after {tried} to the target's settings, with "
            f"{found.untried:,} to go; raise --max-time."
        )
    return f"No cure: none of {tried} to the target's settings removes it."


def tried_in_brief(found: Repro) -> str:
    """List the names of the settings that were tried."""
    names = [
        name
        for keys, _ in found.tried
        for key, value in keys.items()
        for name in (value if isinstance(value, dict) else [key])
    ]
    return f"Tried: {', '.join(dict.fromkeys(names))}." if names else ""
