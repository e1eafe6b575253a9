"""`--limit`."""

import random
from dataclasses import replace

import pytest
from helpers import FULL, blank_models, fake, judged, record_of, rule_of, write

import compare
from compare.config.bounds import read_bounds
from compare.records.samples import Pair, Reading

WHOLE = replace(FULL, unsliced=True, calls=300)


def state_of(values, limit="latency_p99=20ms", work=WHOLE):
    readings = [Reading({"latency": 1, "latency_p99": v}, through_binding=True) for v in values]
    record = record_of("m", pairs=[Pair(each, each, work) for each in readings])
    return judged(record, rule=rule_of(limit=limit, gate="latency")).models[0].checks[-1].state


@pytest.mark.pure
@pytest.mark.parametrize(
    ("values", "state"),
    [
        ([10, 11, 10, 11], "passed"),
        ([10], "not made"),
        ([10, 11], "suspect"),
        ([19.9, 19.5, 20.2, 19.8, 20.1, 19.7], "undecided"),
        ([19.9, 20.5, 20.2, 19.8, 20.1, 20.7], "suspect"),
        ([30, 31] * 3, "failed"),
    ],
)
def test_a_limit_is_met_or_missed_only_by_proof(values, state):
    assert state_of(values) == state


@pytest.mark.pure
@pytest.mark.parametrize("work", [replace(WHOLE, unsliced=False), replace(WHOLE, calls=299)])
def test_sliced_or_few_calls_are_no_evidence(work):
    assert state_of([10, 11] * 4, work=work) == "not made"


@pytest.mark.pure
def test_a_figure_just_past_its_limit_hardly_ever_passes_and_one_just_within_never_fails():
    rng = random.Random(0)

    def states(true):
        return [state_of([true * rng.lognormvariate(0, 0.1) for _ in range(8)]) for _ in range(150)]

    assert (states(20.1).count("passed") <= 1, states(19.9).count("failed") <= 1) == (True, True)


@pytest.mark.pure
def test_values_take_the_usual_units():
    terms = ["Latency_P99 = 0.02 s", "latency=500us", "rss=1GiB", "throughput=40/s", "load=7"]
    assert list(read_bounds(terms).values()) == [20, 0.5, 1024, 40, 7]
    for term in ("latency=20MiB", "latency=0", "latency=nan", "20ms", "p99=20ms"):
        with pytest.raises(compare.Error, match="--limit"):
            read_bounds([term])


def test_identical_builds_fail_a_limit_on_the_tail_that_few_calls_would_meet(cli):
    build, models = fake({"m": {"ms": 10, "slow_every": 50}}), blank_models("m")
    options = {"gate": "latency", "nodes": "none", "output_dir": "run"}
    result = compare.run(build, build, models, limit={"latency_p99": "20ms"}, **options)
    (model,) = result.models
    assert (result.exit_code, model["because"]) == (1, ["latency_p99_limit"])
    assert (model["checks"][-1]["gate"], model["limits"][0]["target"]) == ("latency_p99", 50)
    assert "past the limit of 20.0 ms" in " ".join(str(result).split())

    assert compare.load("run", limit="latency_p99=60ms").exit_code == 0
    accept = write("accept.yaml", [{"model": "m", "metric": "latency_p99_limit"}])
    assert compare.load("run", accept=accept).exit_code == 0
    assert compare.load("run", limit="latency_p99=60,throughput=200").exit_code == 1
    assert compare.load("run", limit="latency_p99=60,first_token=1s").exit_code == 3
    assert cli("repro", "run", "m", "-o", "why")[0] == 2


def test_a_median_past_the_limit_saves_reading_the_tail():
    result = compare.run(fake(), fake(), blank_models("m"), limit="latency_p99=9", gate="outputs")
    assert (result.exit_code, result.models[0]["calls"]["per_process"] < 50) == (1, True)
