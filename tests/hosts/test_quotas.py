"""A container's CPU quota, and a narrow affinity."""

from dataclasses import replace

import pytest
from helpers import HOST, RUNTIMES, dense_model, judged, record_of, write

import compare
from compare.executors.lanes import cores_by_lane
from compare.hosts import info
from compare.hosts.cores import Core
from compare.report.wording.run_notes import run_notes


@pytest.fixture
def one_cpu(monkeypatch):
    host = replace(info.this_host(), quota=1.5)
    monkeypatch.setattr(info, "this_host", lambda: host)


@pytest.mark.pure
@pytest.mark.parametrize(
    ("cgroup", "files", "quota"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/a/b", {"a/cpu.max": "50000 100000", "a/b/cpu.max": "max 100000"}, 0.5),
        ("3:cpu:/docker/1", {"cpu/cpu.cfs_quota_us": "300", "cpu/cpu.cfs_period_us": "100"}, 3),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, float("inf")),
    ],
)
def test_the_quota_is_the_lowest_of_any_cgroup_above_us(tmp_path, cgroup, files, quota):
    write("proc/self/cgroup", cgroup)
    for name, content in files.items():
        write(f"sys/fs/cgroup/{name}", content)
    assert info.cpu_quota(tmp_path) == quota


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_tput_is_sized_by_the_quota(one_cpu, runtime):
    build = {"runtime": runtime}
    result = compare.run(build, build, dense_model("m.onnx"), mode="throughput", gate="outputs")
    effective = result.builds["target"]["effective"]
    assert (effective["threads"], effective["streams"]) == ("1", "1")


@pytest.mark.pure
def test_jobs_share_the_quota_and_not_the_hosts_cores(monkeypatch):
    monkeypatch.setattr(info, "this_host", lambda: replace(HOST, cpus=64, quota=4))
    cores = [Core(number, "", (number,)) for number in range(64)]
    monkeypatch.setattr("compare.executors.lanes.cores_of", lambda _: cores)
    assert list(map(len, cores_by_lane({}, 2, 1))) == [2, 2]
    with pytest.raises(compare.Error, match="quota is 4"):
        cores_by_lane({}, 8, 1)


@pytest.mark.pure
@pytest.mark.parametrize(
    ("host", "threads", "words"),
    [
        ({"cpus": 64, "quota": 2}, "32", "quota is 2 CPUs; --set threads=2"),
        ({"cpus": 1}, "2", "it may use 1 CPU; --set threads=1"),
        ({"cpus": 64, "quota": 0.5}, "1", None),
        ({"cpus": 2}, "2", None),
    ],
)
def test_a_default_that_is_past_the_cpus_is_pointed_out(host, threads, words):
    effective = {role: {"threads": threads} for role in ("ref", "target")}
    notes = run_notes(judged(record_of("m", host=replace(HOST, **host), effective=effective)))
    assert [words in note and "own default" in note for note in notes] == [True] * bool(words)
