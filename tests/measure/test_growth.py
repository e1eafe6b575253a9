"""Memory that jumps from request to request, as it does without an arena."""

from types import SimpleNamespace

import pytest
from helpers import judged, record_of, rule_of

from compare.measure.workloads.stream import StreamGrowth

pytestmark = pytest.mark.pure


class Process:
    def __init__(self, mib_at):
        self.mib_at, self.calls, self.timed_s, self.feeding_s = mib_at, 0, 9, 0
        self.memory = {"memory_at": [], "resident_mib": []}
        for self.calls in (2, 4, 6):
            self.sample_memory()

    def sample_memory(self):
        self.memory["memory_at"].append(self.calls)
        self.memory["resident_mib"].append(self.mib_at(self.calls))


def calls_in_each_pair(target_mib_at):
    growth, calls = StreamGrowth(SimpleNamespace(model_rule=rule_of)), []

    def run_more():
        for each in pair:
            each.calls += 2

    for _ in range(8):
        pair = [Process(lambda _: 100), Process(target_mib_at)]
        growth.follow(pair, run_more, lambda: True)
        calls.append(pair[0].calls)
    return calls


def test_a_stream_stops_following_jumps_that_lead_nowhere_and_keeps_following_a_leak():
    jumps = calls_in_each_pair(lambda calls: 150 if calls == 6 else 100)
    assert (min(jumps[:4]) > 6, jumps[4:]) == (True, [6] * 4)
    assert min(calls_in_each_pair(lambda calls: 100 + calls)) >= 40


@pytest.mark.parametrize(("wild_pairs", "exit_code"), [(1, 0), (10, 1)])
def test_one_wild_reading_of_growth_does_not_keep_a_model_open(wild_pairs, exit_code):
    record = record_of("m", count=10)
    for at, pair in enumerate(record.pairs):
        pair.ref.metrics["rss_growth"] = 0
        pair.target.metrics["rss_growth"] = 9000 * (at < wild_pairs)
    assert judged(record).exit_code == exit_code
