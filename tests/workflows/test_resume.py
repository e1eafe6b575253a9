import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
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


@pytest.mark.slow
@pytest.mark.parametrize(
    "how",
    [
        signal.SIGINT,
        signal.SIGKILL,
        pytest.param(signal.SIGTERM, marks=pytest.mark.slow),
        pytest.param(signal.SIGHUP, marks=pytest.mark.slow),
    ],
)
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
    assert how == signal.SIGKILL or not list(Path("out").glob(".running-*"))
    assert Path("out/report.html").exists() == (how != signal.SIGKILL)
    assert cli(*SIDES, *options)[0] == 0
    assert (len(samples()), samples().items() >= finished.items()) == (4, True)


def test_an_interrupt_that_lands_in_a_finaliser_still_stops_the_command():
    script = """if True:
        import signal, time, compare.cli
        class Finalised:
            def __del__(self):
                signal.raise_signal(signal.SIGTERM)
        def work(_):
            Finalised()
            for _ in range(300):
                time.sleep(0.1)
        compare.cli.run.command.invoke = work
        compare.cli.main()
    """
    done = subprocess.run([sys.executable, "-c", script, *SIDES], capture_output=True, text=True)
    assert (done.returncode, "interrupted" in done.stderr) == (130, True)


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


@pytest.mark.slow
def test_a_model_that_kills_the_run_twice_is_marked_failed():
    write("a.yaml", fake())
    write("b.yaml", fake({"killer": {"load": "kill_harness"}}))
    command = [*COMMAND, *SIDES, "-o", "out", "--resume", "--models", *blank_models("killer", "z")]
    assert [subprocess.run(command).returncode for _ in range(3)] == [-9, -9, 3]
    killer, fine = compare.load("out").models
    assert ("died 2 times" in killer["error"]["message"], fine["verdict"]) == (True, "unchanged")


@pytest.mark.slow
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


@pytest.mark.slow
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


def entry(**keys):
    return {"path": "m.onnx", "inputs": "in.npz", "expected": "out.npz", **keys}


def rewritten(path, content):
    """With its size and its time kept, as some copies do."""
    before = os.stat(path)
    write(path, content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


CHANGES = {
    "nothing": lambda: (entry(), "a"),
    "only its place and its tags": lambda: (entry(tags="new"), shutil.copytree("a", "c")),
    "its file": lambda: (entry(), rewritten("a/m.onnx", "two") or "a"),
    "its inputs": lambda: (entry(), np.savez("in.npz", x=np.ones((1, 8))) or "a"),
    "its expected outputs": lambda: (entry(), np.savez("out.npz", y=np.ones((1, 8))) or "a"),
    "models_dir": lambda: (entry(), "b"),
    "its threads": lambda: (entry(threads=2), "a"),
    "its options": lambda: (entry(options={"session.a": "1"}), "a"),
    "its tolerance": lambda: (entry(tolerance=0.5), "a"),
    "its threshold": lambda: (entry(threshold="50%"), "a"),
}


@pytest.mark.slow
@pytest.mark.parametrize("change", CHANGES)
def test_resume_measures_a_model_again_if_it_has_changed(change):
    write("a/m.onnx", "one")
    write("b/m.onnx", "two")
    np.savez("in.npz", x=np.arange(8.0)[None])
    np.savez("out.npz", y=np.arange(8.0)[None])
    options = QUICK | {"max_pairs": 1}
    compare.run(fake(models_dir="a"), fake(models_dir="a"), entry(), **options)
    before = samples()
    model, folder = CHANGES[change]()
    compare.run(fake(models_dir="a"), fake(models_dir=folder), model, **options)
    assert (samples() == before) == change.startswith(("nothing", "only"))


@pytest.mark.slow
def test_resume_notices_external_weights_and_a_corrected_requirement():
    external = {"save_as_external_data": True, "location": "w.data"}
    build, other = {"runtime": "onnxruntime"}, dense_model("other.onnx")
    models = [dense_model("m.onnx", **external), {"path": other, "requires": "linus"}]
    compare.run(build, build, models, max_pairs=1, **QUICK)
    before = samples()
    Path("w.data").write_bytes(Path("w.data").read_bytes()[::-1])
    compare.run(build, build, [models[0], other], max_pairs=1, **QUICK)
    assert [samples()[name] != before[name] for name in ("m", "other")] == [True, True]


def test_samples_without_hashes_are_measured_again():
    compare.run(fake(), fake(), blank_models("a"), **QUICK)
    (path,) = Path("out/samples").iterdir()
    record = json.loads(path.read_text())
    write(path, record | {"models": {r: m | {"digests": {}} for r, m in record["models"].items()}})
    before = samples()
    compare.run(fake(), fake(), "a.onnx", **QUICK)
    assert samples() != before
