"""What a sweep recommends, as words, a config and code. Users' text is not escaped yet."""

from typing import Any, NamedTuple

from compare.analysis.ranking import speed_of
from compare.records.overview import Advice, Column, Overview
from compare.records.results import Comparison
from compare.report.wording import closing, figures, settings, text

PLAIN_KEYS = (
    *("runtime", "packages", "python", "bin_folder", "device", "threads", "streams", "cpus"),
    *("precision", "compile_options", "extra_options", "extra_cmd"),
)


class Recommendation(NamedTuple):
    words: str
    config: tuple[str, ...] = ()
    code: tuple[str, ...] = ()


def recommendation(overview: Overview) -> Recommendation | None:
    """Return what a sweep ends with, or which of several targets is the best."""
    advice = overview.advice
    if advice is None:
        best = overview.best
        return None if best is None else Recommendation(f"Best: {overview.columns[best].name}.")
    others = list(map(_rejection, advice.rejected))
    if not (advice.winner and (comparison := advice.winner.comparison)):
        return Recommendation(" ".join([_without_a_winner(advice, overview), *others]))
    gain = f"{comparison.main} {figures.change_with_interval(speed_of(advice.winner))}"
    words = f"Recommended: {advice.winner.name}, with {gain} on new pairs."
    if bounds := [each for model in comparison.models for each in model.bounds if each.count]:
        said = (
            map(figures.against_its_bound, bounds) if len(bounds) <= 2 else ["It meets the limits"]
        )
        words += "".join(f" {each}." for each in said)
    keys = _changed_keys(comparison)
    return Recommendation(
        " ".join([words, *others]), _config(keys, comparison), _code(keys, comparison)
    )


def _without_a_winner(advice: Advice, overview: Overview) -> str:
    if advice.is_unfinished:
        return "No recommendation yet; run the same command with --resume."
    if not any(model.metrics for each in overview.comparisons for model in each.models):
        return "No recommendation: nothing could be measured."
    if advice.ref_misses_limits:
        return "No recommendation: the ref misses the limits, and no setting is shown to meet them."
    first = overview.comparisons[0]
    within = ", within the limits" if first.rule.bounds else ""
    return (
        f"Keep what you have: no setting is proven to gain over "
        f"{first.rule.threshold(first.main):.0%} in {first.main}{within}."
    )


def _rejection(again: Column) -> str:
    assert again.comparison
    why = closing.summary(again.comparison) if again.exit_code else "Its gain was not proven."
    return f"{again.name} looked better, and was measured again: {why}"


def _changed_keys(comparison: Comparison) -> dict[str, Any]:
    ref, target = (each.config for each in comparison.run.builds.values())
    keys = {k: getattr(target, k) for k in PLAIN_KEYS if getattr(target, k) != getattr(ref, k)}
    for name in ("options", "env"):
        old, new = getattr(ref, name), getattr(target, name)
        if changed := {key: new.get(key) for key in old | new if old.get(key) != new.get(key)}:
            keys[name] = changed
    return keys


def _swept_shapes(comparison: Comparison) -> dict[str, Any]:
    targets = filter(None, (model.record.models.get("target") for model in comparison.models))
    return {key: each.shapes[key] for each in targets for key in each.swept_shapes}


def _config(keys: dict[str, Any], comparison: Comparison) -> tuple[str, ...]:
    lines = settings.config_lines(keys)
    if shapes := _swept_shapes(comparison):
        lines += ["# In a model's entry:", *settings.config_lines({"shapes": shapes})]
    return tuple(lines)


def _code(keys: dict[str, Any], comparison: Comparison) -> tuple[str, ...]:
    code = next(filter(None, (model.record.code for model in comparison.models)), None)
    if not code:
        return ()
    lines = settings.code_lines(keys, code)
    if (streams := comparison.effective["target"].get("streams", "1")) != "1":
        lines.append(f"# Keep {streams} requests in flight.")
    if shapes := _swept_shapes(comparison):
        lines.append(f"# Feed it {text.one_line(settings.in_brief(shapes))}.")
    return tuple(lines)
