import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import (
    ROOT,
    blank_models,
    fake,
    hostile_comparison,
    judged,
    large_comparison,
    record_of,
    save_model,
    tensor,
    write,
)
from onnx import helper
from programs import CONFIG, needs_cc, source
from ruamel.yaml import YAML

import compare
from compare.builtin import catalog
from compare.report.formats import github

EXAMPLES = ROOT / "configs/ci"
ACTION = YAML(typ="safe").load(ROOT / "action.yml")


def test_github_gets_a_summary_and_annotations_with_no_set_up(cli, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(write("summary", "earlier\n")))
    shutil.copytree(ROOT / "reports/example", "run")
    lines = cli("report", "run")[1].splitlines()
    assert Path("summary").read_text().startswith("earlier\n## Regression found")
    commands = lines[lines.index(f"::{lines[0].removeprefix('::stop-commands::')}::") + 1 :]
    assert any(
        each.startswith("::error title=inception_v1::") and "%25" in each for each in commands
    )


def test_annotations_keep_to_githubs_limits_and_syntax():
    assert github.annotations(large_comparison(30)).count("::error ") == 10
    assert all(
        line.startswith("::error title=")
        for line in github.annotations(hostile_comparison()).splitlines()
    )
    assert "title=a%3A%3Ab%2Cc%25::" in github.annotations(judged(record_of("a::b,c%", 2)))


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_the_github_examples_pass_actionlint():
    """With the action in the repository, so that its inputs are checked too."""
    subprocess.run(["git", "init", "-q"], check=True)
    shutil.copy(ROOT / "action.yml", ".")
    for path in EXAMPLES.glob("github-*.yml"):
        write(
            f".github/workflows/{path.name}",
            path.read_text().replace("YOUR-ORG/compare-perf@main", "./"),
        )
    assert subprocess.run(["actionlint"]).returncode == 0


def commit(files):
    for name, content in ({"build.sh": ""} | files).items():
        Path("repo/perf").mkdir(parents=True, exist_ok=True)
        Path("repo/perf", name).write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
    identity = "-c user.name=test -c user.email=test@example.com"
    subprocess.run(
        f"git init -q && git add . && git {identity} commit -qm x",
        shell=True,
        cwd="repo",
        check=True,
    )


def run_the_gate():
    """The example's own commands, and the action's, as a runner would run them."""
    steps = YAML(typ="safe").load(EXAMPLES / "github-pr-gate.yml")["jobs"]["gate"]["steps"]
    given = {name: each.get("default") for name, each in ACTION["inputs"].items()}
    given |= steps[1]["with"]
    (step,) = (each for each in ACTION["runs"]["steps"] if each.get("id") == "compare")
    env = {
        name: given[value.split()[1].removeprefix("inputs.")] for name, value in step["env"].items()
    }
    env |= {"RUNNER_TEMP": str(Path.cwd()), "GITHUB_OUTPUT": str(Path("output").absolute())}
    if not Path("compare-perf").exists():
        Path("compare-perf").symlink_to(sys.prefix)
    script = "rm -rf compare-perf-run\n" + step["run"]
    code = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script], cwd="repo", env=os.environ | env
    ).returncode
    assert Path("output").read_text().endswith(f"exit-code={code}\n")
    return code, compare.load("repo/compare-perf-run").models[0]


@pytest.mark.slow
def test_the_pr_gate_fails_on_a_slower_model_file_until_it_is_accepted():
    build = "{runtime: onnxruntime, threads: 1, models: [m.onnx]}"
    commit({"build.yaml": build, "accept.yaml": "", "m.onnx": catalog.chain(10).read_bytes()})
    commit({"m.onnx": catalog.chain(20).read_bytes()})
    code, model = run_the_gate()
    assert (code, model["verdict"]) == (1, "regressed")
    write("repo/perf/accept.yaml", "- {model: m, metric: latency, up_to: 200%, reason: deeper}")
    code, model = run_the_gate()
    assert (code, model["verdict"], model["accepted"]) == (0, "regressed", True)


@pytest.mark.slow
def test_the_nightly_script_keeps_a_folder_per_commit():
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    config = write("a.yaml", fake(models=blank_models("m"))).absolute()
    command = [EXAMPLES / "nightly.sh", "../runs", config, config, "--gate", "latency"]
    for number, times in (("1", 2), ("2", 1)):
        commit({"file": number})
        for _ in range(times):
            subprocess.run(command, cwd="repo", env=env, check=True)
    runs = list(Path("runs").iterdir())
    assert [compare.load(run).builds["target"]["revision"] for run in runs] == [
        r.name for r in runs
    ]
    assert len(runs) == 2


@pytest.mark.slow
def test_the_pr_gate_fails_on_the_real_regression_until_it_is_accepted():
    def build(version):
        keys = "runtime: onnxruntime, python: '>=3.10,<3.14', threads: 1"
        return f"{{{keys}, packages: onnxruntime=={version}, models: lrn.onnx}}"

    node = helper.make_node("LRN", ["x"], ["y"], "lrn", size=5)
    model = save_model("lrn.onnx", [node], *([tensor(name, [1, 64, 56, 56])] for name in "xy"))
    commit({"build.yaml": build("1.20.0"), "accept.yaml": "", "lrn.onnx": Path(model).read_bytes()})
    commit({"build.yaml": build("1.21.0")})
    assert run_the_gate()[0] == 1
    write("repo/perf/accept.yaml", "- {model: lrn, metric: latency}\n- {model: lrn, metric: rss}")
    assert run_the_gate()[0] == 0


@pytest.mark.slow
@needs_cc
def test_the_pr_gate_builds_both_commits_of_a_shallow_source_tree():
    script = "cc -O1 perf/bench.c -o perf/bench"
    files = {"build.sh": script, "build.yaml": json.dumps(CONFIG | {"models": "m.onnx"})}
    for work in (1, 400_000, 600_000):
        commit(files | {"bench.c": source(WORK=work), "accept.yaml": "", "m.onnx": "unread"})
    Path("repo").rename("whole")
    subprocess.run(["git", "clone", "-q", "--depth=2", Path("whole").absolute().as_uri(), "repo"])
    code, model = run_the_gate()
    assert (code, model["verdict"]) == (1, "regressed")
