"""How `repro` tells on a busy host whether a slowdown is still there, with made-up pairs."""

import math
import random
from functools import partial
from pathlib import Path

import pytest
from helpers import judged, pairs_of, record_of

from compare.analysis.model import judge_model
from compare.diagnose.symptoms import Worse
from compare.diagnose.trials import Trials
from compare.measure import sampling
from compare.measure.budget import Budget
from compare.records.jobs import ROLES, Build, Job, Model
from compare.records.options import Settings
from compare.records.rule import Rule

pytestmark = pytest.mark.pure

CUT = Model("cut.onnx")


class BusyHost:
    """Stands in for a session, and for its launchers. Its pairs scatter by 6% around `ratio`."""

    build = Build("onnxruntime", "any")

    def __init__(self, ratio):
        self.ratio, self.random, self.pairs = ratio, random.Random(0), 0

    def measure(self, job):
        record = record_of("cut", count=0)
        sampler = sampling.Sampler(job, reads_builds=False)
        while sampler.next_work(record):
            record.pairs += pairs_of([self.ratio * math.exp(self.random.gauss(0, 0.06))])
            self.pairs += 1
        return record


def slowdown(ratio, host):
    builds, models = dict.fromkeys(ROLES, host.build), dict.fromkeys(ROLES, CUT)
    job = Job("m", "m", "m", models, builds, Settings(), Rule())
    trials = Trials(job, dict.fromkeys(ROLES, host), None, Path())
    whole = judged(record_of("whole", ratio)).models[0].metrics["latency"]
    return Worse(trials, host, "latency", whole, Budget())


@pytest.mark.parametrize("whole", [1.3, 8])
def test_noise_is_not_taken_for_the_symptom(whole):
    symptom = slowdown(whole, BusyHost(1.0))
    assert sum(symptom.seen_in(CUT) is not None for _ in range(500)) == 0


@pytest.mark.parametrize(("whole", "cut"), [(1.05, 1.3), (1.3, 1.3), (8, 1.3), (8, 8)])
def test_a_symptom_that_is_there_is_seen(whole, cut):
    symptom = slowdown(whole, BusyHost(cut))
    assert sum(symptom.seen_in(CUT) is not None for _ in range(100)) == 100


def test_a_glaring_symptom_takes_no_more_pairs_than_its_proof():
    host = BusyHost(8)
    assert slowdown(8, host).seen_in(CUT)
    assert host.pairs == 5


@pytest.mark.parametrize(
    ("whole", "cured", "spread", "lingers"),
    [
        (8, 1.0, 0.002, False),
        (8, 1.04, 0.2, False),
        (1.6, 1.3, 0.5, True),
        (8, 1.04, 0.002, True),
        (1.05, 1.04, 0.2, True),
    ],
)
def test_a_cure_is_refused_for_what_is_proven_or_large(whole, cured, spread, lingers):
    record = record_of("cured", cured, spread, count=15)
    symptom = slowdown(whole, BusyHost(1.0))
    objection = symptom.remains_in(judge_model(record, Rule()), partial(judge_model, record))
    assert (objection != "") == lingers


@pytest.mark.parametrize("count", [0, 1, 3])
def test_a_trial_that_was_cut_short_is_no_cure(count):
    (result,) = judged(record_of("cut short", 1.0, count=count)).models
    objection = slowdown(8, BusyHost(1.0)).remains_in(result, lambda _: result)
    assert objection == "the whole model's latency is not proven cured"
