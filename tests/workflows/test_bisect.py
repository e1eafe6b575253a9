import json
import random
import shutil
import zipfile
from pathlib import Path

import decoders
import pytest
from helpers import ROOT, blank_models, git, repository, write

from compare.builtin import catalog
from compare.stats.search import Level, find_steps

FAKE = (ROOT / "tests/fake_build/onnxruntime/__init__.py").read_text()
BUILD = "echo x >> {log}; test ! -e broken && install -D source.py out/onnxruntime/__init__.py"


def scripted(**script):
    return FAKE.replace('os.environ.get("SCRIPT", "{}")', repr(json.dumps({"*": script})))


@pytest.fixture
def bisect(cli):
    def run(scripts, *options):
        commits = (
            repository([s if s is None else {"source.py": scripted(**s)} for s in scripts])
            if scripts
            else git("rev-list", "--reverse", "HEAD").split()
        )
        build = ["--repo", "repo", "--build-cmd", BUILD.format(log=Path("builds").absolute())]
        sides = [
            "--ref",
            commits[0],
            "--target",
            "HEAD",
            "--set",
            "runtime=onnxruntime",
            "--set",
            "bin_folder=out",
        ]
        code, out, error = cli(
            "bisect",
            *build,
            *sides,
            "--models",
            *blank_models("m"),
            "--gate",
            "latency,outputs",
            "-o",
            "out",
            *options,
        )
        text = Path("out/bisect.json").read_text()
        for number, commit in enumerate(commits):
            text = text.replace(f'"{commit}"', f'"{number}"')
        return code, json.loads(text), out + error

    return run


@pytest.mark.slow
def test_it_names_the_commit_skips_broken_ones_and_resumes(bisect):
    fast, slow = {"ms": 25}, {"ms": 30}
    code, found, out = bisect([fast] * 4 + [None, fast, slow, slow, slow])
    assert (code, found["last_good"], found["first_bad"], list(found["skipped"])) == (
        0,
        "5",
        "6",
        ["4"],
    )
    assert ("change 6" in out, found["several_steps"], found["symptom"]) == (True, False, "latency")
    assert (
        git("status", "--porcelain", "--ignored"),
        len(git("worktree", "list").splitlines()),
    ) == ("", 1)
    assert bisect(None)[0] == 2
    built, samples = Path("builds").read_text(), list(Path("out").glob("ends*/samples/*"))
    stamp = samples[0].stat().st_mtime_ns
    shutil.rmtree(next(Path("out").glob("step-*")))
    assert bisect(None, "--resume")[1] == found
    assert (Path("builds").read_text(), samples[0].stat().st_mtime_ns) == (built + "x\n", stamp)
    assert "other arguments" in bisect(None, "--resume", "--threshold", "9%")[2]


@pytest.mark.slow
def test_it_says_when_there_were_several_steps(bisect):
    _, found, out = bisect([{"ms": 25}] * 2 + [{"ms": 30}] * 2 + [{"ms": 36}])
    assert ([step["first_bad"] for step in found["steps"]], found["first_bad"]) == (["2", "4"], "2")
    assert "several steps" in out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("bad", "symptom"),
    [({"load": "raise"}, "failure"), ({"scale": 2, "plain_scale": 2}, "outputs")],
)
def test_it_follows_other_symptoms_and_says_when_skips_leave_a_range(bisect, bad, symptom):
    _, found, out = bisect([{"ms": 25}, {"ms": 25}, None, bad, bad])
    assert (found["symptom"], found["last_good"], found["untested"], found["first_bad"]) == (
        symptom,
        "1",
        ["2"],
        "3",
    )
    assert "or any in the range" in out


def test_it_confirms_the_ends_first(bisect):
    code, found, out = bisect([{"ms": 25}] * 5)
    assert (code, found["first_bad"], Path("builds").read_text()) == (3, None, "x\nx\n")
    assert "nothing to bisect" in out


@pytest.mark.slow
def test_a_model_that_each_commit_builds_is_that_commits_own(cli):
    commits = repository([{"model": str(catalog.chain(links))} for links in (10, 10, 40)])
    write("repo/perf.yaml", "{runtime: onnxruntime, threads: 1, models: [m.onnx]}")
    options = [
        "--config",
        "repo/perf.yaml",
        "--build-cmd",
        'cp "$(cat model)" m.onnx',
        "--gate",
        "latency",
    ]
    _, out, _ = cli(
        "bisect", "--repo", "repo", "--ref", "HEAD~2", "--target", "HEAD", *options, "-o", "out"
    )
    assert f"first bad  {commits[2]}" in out
    assert "MatMul link" in out


def wheel(version, source, tag="py3-none-any", more=""):
    name = f"onnxruntime_scripted-{version}"
    Path("index").mkdir(exist_ok=True)
    with zipfile.ZipFile(f"index/{name}-{tag}.whl", "w") as archive:
        archive.writestr("onnxruntime/__init__.py", source)
        archive.writestr(
            f"{name}.dist-info/METADATA",
            f"Metadata-Version: 2.1\nName: onnxruntime-scripted\nVersion: {version}\n{more}",
        )
        archive.writestr(
            f"{name}.dist-info/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n"
        )
        archive.writestr(f"{name}.dist-info/RECORD", "")


@pytest.mark.slow
def test_releases_come_from_the_index_and_one_that_will_not_install_is_skipped(cli, monkeypatch):
    for version, ms in (("1.0", 25), ("1.9", 25), ("1.10", 40), ("2.0", 40)):
        wheel(version, scripted(ms=ms))
    wheel("1.9.1", "", more="Requires-Dist: onnxruntime-scripted>9\n")
    wheel("1.9.2", "", "py3-none-win_amd64")  # this Python could never run it, so it is not listed
    monkeypatch.setenv("UV_FIND_LINKS", str(Path("index").absolute()))
    ends = ["--ref", "onnxruntime-scripted==1.0", "--target", "onnxruntime-scripted==2.0"]
    assert (
        cli("bisect", *ends, "--models", *blank_models("m"), "--gate", "latency", "-o", "out")[0]
        == 0
    )
    found = json.loads(Path("out/bisect.json").read_text())
    assert (found["last_good"], found["untested"], found["first_bad"]) == ("1.9", ["1.9.1"], "1.10")


def test_ends_that_differ_in_more_than_a_version_are_refused(cli):
    ends = ["--ref", "onnxruntime==1.20.0", "--target", "onnxruntime==1.21.0", "-o", "out"]
    assert "also differ in threads" in cli("bisect", *ends, "--set", "ref.threads=1")[2]


def test_noisy_levels_never_lose_the_step():
    rng = random.Random(0)
    for culprit in list(range(1, 30)) * 10:
        steps = find_steps(
            30, lambda index, at=culprit: Level((index >= at) + rng.gauss(0, 0.12), 0.12)
        )
        assert (culprit - 1, culprit) in steps


@pytest.mark.slow
def test_it_follows_a_metric_that_is_judged_as_a_difference(bisect):
    states = [{"ms": 25}] * 2 + [{"ms": 25, "leak_kib": 200}]
    _, found, out = bisect(states, "--gate", "rss_growth")
    assert (found["symptom"], found["first_bad"], found["ratio"]) == ("rss_growth", "2", None)
    assert found["difference"] == pytest.approx(200 / 1.024, rel=0.1)
    assert "has rss_growth +19" in out


@pytest.mark.slow
def test_it_follows_one_phase_of_a_generation(cli):
    fast, slow = (
        {"model": str(Path(decoders.with_more_work(name, prompt_rows=rows)).absolute())}
        for name, rows in (("fast", 1), ("slow", 4096))
    )
    commits = repository([fast, fast, slow])
    write("repo/perf.yaml", "{runtime: onnxruntime, threads: 1, models: [m]}")
    options = ["--config", "repo/perf.yaml", "--build-cmd", 'rm -rf m; cp -r "$(cat model)" m']
    options += ["--generate", "4,4", "--threshold", "20%,load=300%", "-o", "out"]
    _, out, err = cli("bisect", "--repo", "repo", "--ref", "HEAD~2", "--target", "HEAD", *options)
    assert f"first bad  {commits[2]}" in out, err
    assert json.loads(Path("out/bisect.json").read_text())["symptom"] == "first_token"
