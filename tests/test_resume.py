import itertools
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
from helpers import COMMAND, ROOT, blank_models, dense_model, fake, is_alive, wait_for, write

import compare

QUICK = {"gate": "latency", "output_dir": "out", "resume": True}
SIDES = ["--ref", "a.yaml", "--target", "b.yaml", "--gate", "latency"]


def samples():
    return {
        path.name.split("-")[0]: (path.read_bytes(), path.stat().st_mtime_ns)
        for path in Path("out/samples").glob("*.json")
    }


def start(*options):
    return subprocess.Popen(
        [*COMMAND, *SIDES, *options], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_real_run_that_is_killed_loses_nothing(how, cli):
    for side in "ab":
        write(f"{side}.yaml", {"runtime": "onnxruntime", "threads": 1})
    models = [dense_model(f"m{index}.onnx") for index in range(4)]
    options = ["--threshold", "90%", "-t", "0.3", "-o", "out", "--resume", "--models", *models]
    with start(*options) as harness:
        wait_for(samples)
        workers = psutil.Process(harness.pid).children(recursive=True)
        harness.send_signal(how)
    assert harness.returncode == (-how if how == signal.SIGKILL else 130)
    wait_for(lambda: not any(is_alive(worker.pid) for worker in workers), seconds=2)
    finished = samples()
    assert len(finished) < 4
    assert Path("out/report.html").exists() == (how != signal.SIGKILL)
    assert cli(*SIDES, *options)[0] == 0
    assert (len(samples()), samples().items() >= finished.items()) == (4, True)


@pytest.mark.parametrize(
    ("skip", "again"),
    [("attempted", []), ("failed", ["good"]), ("successful", ["bad"]), ("none", ["bad", "good"])],
)
def test_skip_policies(skip, again):
    builds = fake(), fake({"bad": {"load": "raise"}})
    compare.run(*builds, blank_models("bad", "good"), **QUICK)
    before = samples()
    compare.run(*builds, blank_models("bad", "good", "new"), skip=skip, **QUICK)
    assert sorted(name for name in samples() if samples()[name] != before.get(name)) == [
        *again,
        "new",
    ]


def test_resume_keeps_models_that_are_no_longer_chosen_and_redoes_a_damaged_one():
    compare.run(fake(), fake(), blank_models("a", "b"), **QUICK)
    next(Path("out/samples").glob("b-*")).write_bytes(b"")
    result = compare.run(fake(), fake(), blank_models("b"), **QUICK)
    assert [model["verdict"] for model in result.models] == ["unchanged"] * 2


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"overrides": "target.threads=2"}, "the target's threads unset -> 2"),
        ({"mode": "throughput"}, "--mode latency -> throughput"),
        ({"threshold": "5%"}, "--threshold latency 3% -> 5%"),
        ({"shard": "1/2"}, "--shard"),
    ],
)
def test_resume_says_what_changed(change, words):
    compare.run(fake(), fake(), blank_models("a"), **QUICK)
    before = Path("out/run.json").read_bytes()
    with pytest.raises(compare.Error, match=words):
        compare.run(fake(), fake(), blank_models("a"), **QUICK | change)
    assert Path("out/run.json").read_bytes() == before


def test_resume_notices_a_rebuild_that_kept_its_version():
    source = (ROOT / "tests/fake_build/onnxruntime/__init__.py").read_text()
    build = fake(bin_folder="build", env={"API_TOKEN": "hidden, and so no change"})
    write("build/onnxruntime/__init__.py", source)
    for _ in range(2):
        compare.run(fake(), build, blank_models("a"), **QUICK)
    write("build/onnxruntime/__init__.py", source + "# rebuilt")
    with pytest.raises(compare.Error, match="the target's files"):
        compare.run(fake(), build, blank_models("a"), **QUICK)


def test_a_model_that_kills_the_run_twice_is_marked_failed():
    write("a.yaml", fake())
    write("b.yaml", fake({"killer": {"load": "kill_harness"}}))
    command = [*COMMAND, *SIDES, "-o", "out", "--resume", "--models", *blank_models("killer", "z")]
    assert [subprocess.run(command).returncode for _ in range(3)] == [-9, -9, 3]
    killer, fine = compare.load("out").models
    assert ("died 2 times" in killer["error"]["message"], fine["verdict"]) == (True, "unchanged")


def test_a_full_disk_stops_the_run_and_loses_nothing(cli):
    write("a.yaml", fake())
    write("b.yaml", fake())
    options = [*SIDES, "--resume", "--models", *blank_models("a", "b")]
    cli(*options, "-o", "other")
    Path("out/samples").mkdir(parents=True)
    Path(f"out/samples/.{next(Path('other/samples').glob('b-*')).name}.partial").symlink_to(
        "/dev/full"
    )
    code, _, error = cli(*options, "-o", "out")
    assert (code, "No space left" in error, list(samples())) == (3, True, ["a"])
    assert (cli(*options, "-o", "out")[0], len(samples())) == (0, 2)


def test_a_full_disk_is_not_blamed_on_the_build_that_met_it():
    with pytest.raises(compare.Error, match="make room"):
        compare.run(fake(), fake({"b": {"load": "disk_full"}}), blank_models("a", "b"), **QUICK)
    assert list(samples()) == ["a"]


def test_two_runs_cannot_share_a_folder(cli):
    write("a.yaml", fake())
    write("b.yaml", fake({"m": {"load": "hang"}}))
    options = ["-o", "out", "--resume", "--models", *blank_models("m")]
    with start(*options) as first:
        try:
            wait_for(Path("out/run.json").exists)
            code, _, error = cli(*SIDES, *options)
        finally:
            first.terminate()
    assert (code, "in use by another run" in error) == (2, True)


def test_two_runs_on_one_host_take_turns(tmp_path):
    journal = tmp_path / "journal"
    for side in "ab":
        write(f"{side}.yaml", fake({"*": {"load_s": 0.1}}, {"JOURNAL": str(journal)}))
    models = blank_models("m", "n")
    runs = [
        start("--set", f"env.SIDE={n}", "--max-pairs", "4", "-o", n, "--models", *models)
        for n in "xy"
    ]
    for each in runs:
        each.communicate(timeout=100)
    order = [line.split()[0] for line in journal.read_text().splitlines()]
    assert set(order) == {"x", "y"}
    assert len(list(itertools.groupby(order))) <= 4  # a stretch a model
