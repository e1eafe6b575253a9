"""Which rounds are left out as a neighbour's doing, and how many a pair then takes."""

import os
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
from helpers import FULL, rule_of

from compare.measure.budget import Budget
from compare.measure.disturbance import undisturbed
from compare.measure.readings import Observed, make_pair
from compare.measure.workloads.generate.laps import Laps
from compare.records.jobs import Job, Model
from compare.records.options import Settings
from compare.records.work import Work
from compare.worker import contention


def turn(ms=10.0, lost_ms=0.0):
    return {"call_ms": [ms], "warm_call_ms": [ms], "wall_ms": [ms], "lost_ms": [lost_ms]}


def throughput_ratio(ref, target):
    sides = {"ref": Observed({}, len(ref), ref), "target": Observed({}, len(target), target)}
    pair = make_pair(sides, FULL)
    return pair.target.metrics["throughput"] / pair.ref.metrics["throughput"]


@pytest.mark.pure
@pytest.mark.parametrize(
    ("target", "ratio"),
    [
        ([turn(60, lost_ms=50), *[turn()] * 9], 1.0),
        ([turn(60), *[turn()] * 9], 100 / 150),  # a stall of its own
        ([turn(60, lost_ms=4), *[turn()] * 9], 100 / 150),  # which the neighbour hardly adds to
        ([turn(20, lost_ms=10)] * 6 + [turn()] * 4, 100 / 160),  # only this side ever waits
    ],
)
def test_only_a_neighbours_pause_is_left_out(target, ratio):
    assert throughput_ratio([turn()] * 10, target) == pytest.approx(ratio, rel=1e-4)


@pytest.mark.pure
@pytest.mark.parametrize("sizes", [[10] * 10, [10, 80] * 5], ids=["one request", "a stream"])
@pytest.mark.parametrize("factor", [1, 3])
@pytest.mark.parametrize("is_swapped", [False, True])
def test_a_stall_stays_though_a_neighbour_disturbs_its_round(sizes, factor, is_swapped):
    one, other = [turn(ms) for ms in sizes], [turn(factor * ms) for ms in sizes]
    one[2], other[2] = turn(14, lost_ms=4), turn(factor * 60)
    one[5] = turn(sizes[5] + 30, lost_ms=30)  # the neighbour alone
    sides = (other, one) if is_swapped else (one, other)
    assert undisturbed(*sides) == tuple(side[:5] + side[6:] for side in sides)


@pytest.mark.pure
def test_every_kind_of_turn_remains_beside_a_neighbour_that_never_rests():
    prompts, steps = [{"first_token_ms": [50.0]}] * 4, [turn(20, lost_ms=10)] * 6
    assert undisturbed(prompts + steps, prompts + steps) == (prompts + steps,) * 2


@pytest.mark.skipif(not os.path.exists("/proc/self/schedstat"), reason="the kernel does not tell")
def test_the_kernel_shows_a_process_that_shares_our_cpu():
    usual = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(usual)})
    program = "print(flush=True)\nwhile True: pass"
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as neighbour:
        try:
            neighbour.stdout.readline()
            waits, start, cpu_start = contention.Waits(), time.monotonic(), time.thread_time()
            while time.thread_time() < cpu_start + 0.1:
                pass
            wall_ms = (time.monotonic() - start) * 1000
            lost_ms = waits.lost_ms({"wall_ms": [wall_ms], "cpu_ms": [100.0]})
            own_threads_ms = waits.lost_ms({"wall_ms": [wall_ms], "cpu_ms": [wall_ms]})
        finally:
            neighbour.kill()
            os.sched_setaffinity(0, usual)
    assert (lost_ms > 0.2 * wall_ms, own_threads_ms) == (True, 0)


@pytest.mark.pure
@pytest.mark.parametrize(
    ("threshold", "is_noisy"), [("3%", False), ("next_token=1%", True), ("first_token=1%", False)]
)
def test_a_phases_own_threshold_sharpens_its_pairs(threshold, is_noisy):
    models = dict.fromkeys(("ref", "target"), Model("m"))
    job = Job("m", "m", "m", models, {}, Settings(), rule_of(threshold=threshold))
    workers = [
        SimpleNamespace(
            turns=[{"next_token_ms": [ms]} for ms in times], timed_s=0, feeding_s=0, load_s=0
        )
        for times in ([1.0] * 8, [0.994, 1.006] * 4)
    ]
    assert Laps(job, [], Budget())._is_noisy(workers, "next_token", Work()) == is_noisy
