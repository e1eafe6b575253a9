"""Caveats that travel with a model's result, so that every report shows them."""

import math
import statistics

from compare.parsers.error_text import cause_of
from compare.records.jobs import ROLES
from compare.records.metrics import METRICS, UTILISATION, threshold_text, times_calls
from compare.records.node_diffs import NodeDiff
from compare.records.results import PASSING, MetricResult, ModelResult
from compare.records.rule import MIN_PAIRS, Rule
from compare.records.samples import FED_STAGES, PLAIN_GUESS, Record
from compare.report.wording import figures, output_lines, sentences, text
from compare.stats.related import only_repeats

CALL_SHARE_WORTH_SAYING = 0.2
LITTLE_EXPLAINED = 0.5
GROWTH_WORTH_SAYING_MIB = 2
KEPT_VALUES = "no side ran other values than the first that were guessed, so every call had those"


def model_notes(model: ModelResult, suite_main: str, undecided: str) -> list[str]:
    """Return every note on a model. `undecided` is the view's own note on its open metrics."""
    record, metrics, rule = model.record, model.metrics, model.rule
    if record.reason_skipped:
        return [sentences.skip_reason(record)]
    if rule is None:
        return [*_acceptances(model), *(_failure_notes(record) if record.failures else [])]
    is_explained = not model.error and any(check.name == "outputs" for check in model.not_made)
    notes = [
        *_acceptances(model),
        "" if is_explained else output_lines.detail(model),
        undecided,
        _overload(model),
        _placement(record),
        _launches(record),
        _growth(record, metrics, rule),
        *_slow_pairs(model),
        _slow_requests(record),
        _slow_calls(metrics, rule),
        _outside_nodes(model.nodes),
        _call_overhead(record, metrics),
        _default_shapes(record),
        _guessed_values(record),
        KEPT_VALUES if any(each.keeps_values for each in record.models.values()) else "",
        *record.notes,
        model.node_error and f"the node times could not be compared: {model.node_error}",
        record.outputs and not (model.error or is_explained) and record.outputs.problem,
        # A model that does not pass only lists these, since they mostly repeat its verdict.
        *(_ungated(model) if model.verdict in PASSING else []),
    ]
    if rule.main != suite_main and not METRICS[rule.main].is_phase:  # each phase has its own line
        notes.append(
            f"judged by {rule.main}, which changed by {figures.change(metrics[rule.main])}"
        )
    return [note for note in notes if note]


def floors(model: ModelResult) -> list[str]:
    """Point out the floor of a call's time. The line on the run's gates names the other floors."""
    result = model.metrics.get(model.main or "")
    if not (result and times_calls(model.main) and figures.mark(result) == "~"):
        return []
    return [f"{model.main} changed by less than 2 us a call, as two releases' Python bindings can"]


def own_thresholds(model: ModelResult, suite_rule: Rule) -> list[str]:
    own = [
        figures.limits(name, result.threshold)
        for name, result in model.metrics.items()
        if name in (*model.gates, model.main) and result.threshold != suite_rule.threshold(name)
    ]
    return [f"its own thresholds: {', '.join(own)}"] if own else []


def _acceptances(model: ModelResult) -> list[str]:
    if model.accepted:
        return [f"accepted: {entry.reason or entry.metric}" for entry in model.acceptances]
    notes = [
        f"{each.metric} is past the {threshold_text(each.metric, each.up_to or 0)} that is accepted"
        for each in model.exceeded
    ]
    strict = bool(model.rule and model.rule.strict)
    if model.acceptances and (rest := [c.name for c in model.checks if c.exit_code(strict)]):
        notes.append(f"not accepted: {', '.join(rest)}")
    return notes


def _failure_notes(record: Record) -> list[str]:
    """Return a failed model's notes, with the ref's error and a hint about generated inputs."""
    notes, guessed = list(record.notes), [each for each in record.inputs if each.guess]
    if guessed and sum(each.stage in FED_STAGES for each in record.failures) >= len(record.models):
        inputs = [f"{each.name} {each.dtype} {each.shape} ({each.guess})" for each in guessed]
        hint = (
            f"its inputs were generated, and may be the cause: {text.names(inputs, 6)}. Record "
            "real ones with `compare-perf record -o DIR -- python YOUR_APP.py`, or give --inputs "
            "FILE.npz, or `inputs` and `shapes` in its entry"
        )
        notes.insert(0, hint)
    by_side = {failure.side: failure for failure in record.failures}
    ref, target = by_side.get("ref"), by_side.get("target")
    if ref and target and ref.message != target.message:
        notes.append(f"the ref failed too, at {ref.stage}: {cause_of(ref.message)}")
    return notes


def _overload(model: ModelResult) -> str:
    """Say which sides fall behind the model's `rate`."""
    load, served = (model.metrics.get(name) for name in (UTILISATION, "throughput"))
    behind = [role for role in ROLES if load and getattr(load, role) >= 100]
    if not (behind and served):
        return ""
    rates = " and ".join(f"{text.figure(getattr(served, role))}" for role in behind)
    return (
        f"the {' and the '.join(behind)} cannot keep up with {model.record.models['ref'].rate:g} "
        f"requests a second, only with {rates}, so latency grows for as long as the run lasts"
    )


def _placement(record: Record) -> str:
    shares = [
        f"{'all' if share == 1 else f'{min(max(share, 0.01), 0.99):.0%}'} of the {role}'s nodes "
        f"ran on {record.effective.get(role, {}).get('device', 'its device')}"
        for role in ROLES
        if (share := record.on_device.get(role))
    ]
    return ", and ".join(shares)


def _launches(record: Record) -> str:
    if not (sides := record.timed_by_launches):
        return ""
    cure = "a build with --enable_cuda_profiling times the kernels"
    if len(sides) == len(ROLES):
        return (
            f"node times are the host's, to launch each node's work, and not the device's; {cure}"
        )
    return f"there is no node diff: the {sides[0]}'s node times are only launches; {cure}"


def _growth(record: Record, metrics: dict[str, MetricResult], rule: Rule) -> str:
    """Report memory growth over varying sizes, which the comparison hides if both sides grow."""
    sides = [[r for r in record.readings_of(role) if r.grown_mib is not None] for role in ROLES]
    if not all(sides):
        return ""
    ref, target = (statistics.median(each.grown_mib or 0 for each in side) for side in sides)
    if max(ref, target) < GROWTH_WORTH_SAYING_MIB:
        return ""
    calls, rate = statistics.median_low(each.calls for each in sides[1]), metrics.get("rss_growth")
    words = f"in {calls:,} calls, the ref's memory grew by {ref:,.0f} MiB, and the target's "
    words += f"by {target:,.0f}"
    if rate is None or max(rate.ref, rate.target) < rule.threshold("rss_growth"):
        return words
    rates = figures.before_and_after("rss_growth", rate)
    return f"{words}. It was still growing ({rates}); --iterations finds its peak"


def undecided(model: ModelResult) -> str:
    """Say how far each open metric has got."""
    if (rule := model.rule) is None:
        return ""
    reasons, unit = [], "pairs" if model.record.pairs else "readings a side"
    for name, result in model.metrics.items():
        is_open = name in rule.gates and (result.leans_worse or result.state == "suspect")
        if name not in rule.mains and only_repeats(name, model.metrics):
            continue
        if not (is_open or (name in rule.mains and result.verdict == "inconclusive")):
            continue
        if result.count == 1:
            reasons.append(f"{name} is unconfirmed, with one reading a side")
        elif model.record.pairs and model.record.count < MIN_PAIRS:
            return (
                f"a verdict takes at least {MIN_PAIRS} pairs, and the budget allowed {result.count}"
            )
        elif ends := _ends(result):
            reasons.append(
                f"{name} is between {ends} after {result.count} {unit}, against a threshold of "
                f"{threshold_text(name, result.threshold)}"
            )
        else:
            reasons.append(f"{name} is unconfirmed: {figures.before_and_after(name, result)}")
    return "; ".join(reasons)


def _ends(result: MetricResult) -> str | None:
    if result.low is not None and result.high is not None:
        return f"{result.low - 1:+.1%} and {result.high - 1:+.1%}"
    if result.difference_low is not None and result.difference_high is not None:
        return f"{text.signed(result.difference_low)} and {text.signed(result.difference_high)}"
    return None


def _ungated(model: ModelResult) -> list[str]:
    """Describe the metrics that got worse and are not gated, with the figures of the worst."""
    if not model.ungated:
        return []
    name, *others = sorted(model.ungated, key=lambda n: -abs(math.log(model.metrics[n].ratio or 1)))
    result, also = model.metrics[name], f". Likewise: {', '.join(others)}" if others else ""
    return [
        f"{name} {'is' if result.verdict == 'regressed' else 'looks'} worse, and is not gated: "
        f"{figures.before_and_after(name, result)}; add --gate +{name} to fail on it{also}"
    ]


def _slow_pairs(model: ModelResult) -> list[str]:
    return [
        f"{name} was far worse in {slow.count} of {model.metrics[name].count} pairs, by about "
        f"{figures.of_change(name, slow.change)}. Either the target has a slow mode, or the "
        "machine was disturbed"
        for name, slow in model.slow_pairs.items()
    ]


def _slow_requests(record: Record) -> str:
    slow = [
        f"{each.label} ({text.duration(each.ref_ms)} -> {text.duration(each.target_ms)})"
        for each in record.slow_requests
    ]
    return f"far slower than the other requests: {text.names(slow)}" if slow else ""


def _slow_calls(metrics: dict[str, MetricResult], rule: Rule) -> str:
    verdicts = [metrics[name].verdict for name in (rule.main, "throughput") if name in metrics]
    if METRICS[rule.main].is_typical_call and verdicts == ["unchanged", "regressed"]:
        return "the typical call is as fast as before, but some calls are much slower"
    return ""


def _outside_nodes(nodes: NodeDiff | None) -> str:
    if nodes and nodes.is_too_fine:
        return "no node is blamed: the change is smaller than what the profiler itself adds"
    if nodes is None or nodes.explained is None or nodes.explained >= LITTLE_EXPLAINED:
        return ""
    return (
        f"the nodes explain only {max(nodes.explained, 0):.0%} of the change, so the time went "
        "outside them: into scheduling, allocation or copies"
    )


def _call_overhead(record: Record, metrics: dict[str, MetricResult]) -> str:
    if not record.empty_call_ms or "latency" not in metrics:
        return ""
    share = record.empty_call_ms / metrics["latency"].ref
    if share < CALL_SHARE_WORTH_SAYING:
        return ""
    return (
        f"the Python call is {'most' if share > 0.5 else 'much'} of this time: an empty model "
        f"takes {record.empty_call_ms * 1000:.2g} us, so a change in the model's own work reads "
        "smaller than it is"
    )


def _default_shapes(record: Record) -> str:
    by_shape: dict[str, list[str]] = {}
    for each in record.inputs:
        if each.defaulted:
            by_shape.setdefault(str(each.shape), []).append(each.name)
    parts = [f"{text.names(names)} {shape}" for shape, names in by_shape.items()]
    which = ", in the first request" if record.size_name else ""
    if parts and any(model.guess for model in record.models.values()):
        return (
            f"no side ran the default shapes, so these were guessed{which}: {'; '.join(parts)}. "
            "`compare-perf record` finds your application's own"
        )
    return f"default shapes{which}: {'; '.join(parts)}" if parts else ""


def _guessed_values(record: Record) -> str:
    by_guess: dict[str, list[str]] = {}
    for each in record.inputs:
        if each.guess and each.guess != PLAIN_GUESS:
            by_guess.setdefault(each.guess, []).append(each.name)
    parts = [f"{text.names(names)}: {guess}" for guess, names in by_guess.items()]
    return f"guessed values: {'; '.join(parts)}" if parts else ""
