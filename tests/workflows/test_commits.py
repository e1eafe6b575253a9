"""Two commits are two builds."""

import json
from pathlib import Path

import pytest
from helpers import ROOT, blank_models, fake, git, repository, write
from programs import CONFIG, needs_cc, source

import compare

FAKE = (ROOT / "tests/fake_build/onnxruntime/__init__.py").read_text()
QUICK = ["--gate", "latency", "--nodes", "none"]
COMMITS = ["--repo", "repo", "--ref", "HEAD~1", "--target", "HEAD"]


@pytest.mark.slow
@needs_cc
@pytest.mark.parametrize("planted", [{"WORK": 600_000}, {"SLEEP_US": 2000}])
def test_one_command_builds_two_commits_of_a_c_program_and_finds_the_slowdown(cli, planted):
    repository([{"bench.c": source(), "perf.yaml": CONFIG}, {"bench.c": source(**planted)}])
    build = ["--build-cmd", "cc -O1 bench.c -o bench", "--config", "repo/perf.yaml"]
    code, *_ = cli(*COMMITS, *build, "--models", *blank_models("m"), "-o", "out")
    assert (code, compare.load("out").builds["target"]["revision"]) == (1, git("rev-parse", "HEAD"))
    assert git("status", "--porcelain", "--ignored") == ""


def test_a_build_folder_is_found_and_bisect_shares_the_builds(cli):
    repository([{"code.py": FAKE}, {"code.py": FAKE.replace('"ms", 25', '"ms", 50')}])
    script = (
        f"echo >> {Path.cwd()}/builds; install -D code.py build/Release/onnxruntime/__init__.py"
    )
    command = [*COMMITS, "--build-cmd", script, "--models", *blank_models("m")]
    assert (cli(*command, "--dry-run")[1].count("Would build"), Path("builds").exists()) == (
        2,
        False,
    )
    assert cli(*command, *QUICK)[0] == 1
    assert "Would measure 1 model" in cli(*command, "--dry-run")[1]
    assert cli("bisect", *command, "--gate", "latency", "-o", "found")[0] == 0
    assert Path("builds").read_text() == "\n\n"


def test_each_commit_has_its_own_config_unless_that_is_being_edited(cli):
    strict, lenient = ({"path": "m.onnx", "threshold": each} for each in ("3%", "500%"))
    slow = fake({"m": {"ms": 50}}, models=[lenient])
    repository([{"m.onnx": "x", "c.yaml": fake(models=[strict])}, {"c.yaml": slow}])
    command = [*COMMITS, "--build-cmd", "true", "--config", "repo/c.yaml", *QUICK]
    assert cli(*command)[0] == 1
    write("repo/c.yaml", json.dumps(slow, indent=1))
    code, _, error = cli(*command)
    assert (code, "uncommitted changes" in error) == (0, True)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--build-cmd", "echo no compiler; false"], "no compiler"),
        (["--build-cmd", "true", "--set", "runtime=onnxruntime"], "nothing that --build-cmd built"),
        (["--build-cmd", "true", "--config", "gone.yaml"], "no such file"),
        ([], "go together"),
    ],
)
def test_commits_that_would_not_be_run_are_refused(cli, options, words):
    repository([{"a": "1"}, {"a": "2"}])
    code, _, error = cli(*COMMITS, *options, "--models", *blank_models("m"))
    assert (code, words in error) == (2, True)
