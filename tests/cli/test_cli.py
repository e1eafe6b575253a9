import json
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import blank_models, fake, write

import compare


@pytest.fixture
def sides():
    write("a.yaml", fake(models=blank_models("slower", "same", "faster")))
    write("b.yaml", fake({"slower": {"ms": 26}, "faster": {"ms": 20}}))
    return ["--ref", "a.yaml", "--target", "b.yaml", "--nodes", "none", "--gate", "latency"]


def test_a_run_then_its_report_again(cli, sides):
    code, out, err = cli(*sides, "--output_dir", "run", "--MAX_PAIRS".lower(), 6)
    assert (code, "[3/3]" in err, "\x1b" in out) == (1, True, False)
    closing = "1 of 3 models regressed: slower. 1 improved. All outputs match."
    assert out.endswith(f"{closing}\nThe full report is in run\n")
    first = Path("run/report.json").read_bytes()
    assert cli("report", "run")[:2] == (1, out)
    assert Path("run/report.json").read_bytes() == first

    assert cli("report", "run", "--threshold", "5%", "-o", "lenient")[0] == 0
    assert compare.load("lenient").exit_code == compare.load("run", threshold="5%").exit_code == 0
    loaded = compare.load("run")
    assert loaded.to_dict() == json.loads(first)
    frame = loaded.to_frame().set_index("name")
    assert list(frame.index) == ["slower", "same", "faster"]
    assert frame.loc["slower", "latency_ratio"] == pytest.approx(1.04)

    code, _, err = cli(*sides, "-o", "run")
    assert (code, "already holds a run" in err) == (2, True)
    _, coloured, _ = cli("report", "run", "--color", "always")
    assert "\x1b[31mregressed" in coloured
    assert "\x1b[32mimproved" in coloured


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--threshold", "3"], "write it as in 3%"),
        (["--treshold", "3%"], "--threshold"),
        (["--set", "threads"], "KEY=VALUE"),
        (["--max-pairs", "0"], "greater than 0"),
        (["--tput", "--latency"], "one of"),
        (["--models", "gone.onnx"], "gone.onnx does not exist"),
        (["-o", "a.yaml"], "cannot write"),
        (["stray"], "unexpected argument"),
    ],
)
def test_wrong_usage_exits_2_and_leaves_nothing(cli, sides, arguments, words):
    code, out, err = cli(*sides, *arguments)
    assert (code, out) == (2, "")
    assert words in err
    assert "Traceback" not in err
    assert not Path("reports").exists()


def test_a_damaged_or_later_run_is_named(cli, sides):
    cli(*sides, "-o", "run", "--max-pairs", 1, "-f", "same")
    (sample,) = Path("run/samples").iterdir()
    sample.write_text(sample.read_text()[:100])
    assert f"{sample}: is damaged" in cli("report", "run")[2]
    write("run/run.json", {"format": 99})
    assert "from a later compare-perf" in cli("report", "run")[2]
    assert "holds no run.json" in cli("report", ".")[2]


def test_a_bug_of_ours_exits_5_with_its_traceback(cli, sides, monkeypatch):
    monkeypatch.setattr("compare.workflows.run.execute.make_plan", lambda _: 1 / 0)
    code, _, err = cli(*sides)
    assert (code, "ZeroDivisionError" in err) == (5, True)


def test_help_is_grouped_and_imports_nothing_heavy():
    program = (
        "import sys; from compare.cli import invoke; invoke(['--help']);"
        "print({'numpy', 'pydantic', 'scipy', 'pandas'} & set(sys.modules))"
    )
    out = subprocess.check_output([sys.executable, "-c", program], text=True)
    titles = [
        "--ref cfg_a.yaml",
        "What to run:",
        "How long:",
        "What fails:",
        "Evidence:",
        "The run:",
    ]
    assert sorted(titles, key=out.index) == titles
    assert out.endswith("set()\n")
