"""The options that say how to measure, checked once for the command line and for Python."""

from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt

from compare.config.schema import Keys, validate
from compare.records.jobs import DEFAULT_MAX_PAIRS, DEFAULT_TIMEOUT_S, Debug, Settings
from compare.records.metrics import Mode

Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class _Options(Keys):
    mode: Mode = "latency"
    method: Literal["auto", "paired", "sequential"] = "auto"
    time: Seconds | None = None
    iterations: PositiveInt | None = None
    max_pairs: Annotated[int, Field(gt=0, le=10_000)] = DEFAULT_MAX_PAIRS
    max_time: Seconds | None = None
    timeout: Seconds = DEFAULT_TIMEOUT_S
    nodes: Literal["auto", "all", "none"] = "auto"
    debug: tuple[Debug, ...] = ()
    jobs: PositiveInt = 1


def make_settings(**given: Any) -> Settings:
    options = validate(_Options, {k: v for k, v in given.items() if v is not None}, "option")
    return Settings(
        mode=options.mode,
        method=options.method,
        min_time_s=options.time or 0.0,
        min_iterations=options.iterations or 0,
        max_pairs=options.max_pairs,
        max_time_s=options.max_time,
        timeout_s=options.timeout,
        nodes=options.nodes,
        debug=tuple(dict.fromkeys(options.debug)),
        jobs=options.jobs,
    )
