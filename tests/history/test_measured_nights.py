import json
from pathlib import Path

import pytest
from helpers import chain_build, write


@pytest.mark.slow
def test_really_measured_nights_give_the_step_at_its_night(cli):
    ref = write("ref.yaml", chain_build("onnxruntime", 50, revision="base"))
    for night in range(6):
        build = chain_build("onnxruntime", 100 if night >= 3 else 50, revision=f"r{night}")
        options = ["--gate", "latency", "--nodes", "none", "--max-pairs", 6, "-o", f"runs/{night}"]
        cli("--ref", ref, "--target", write("target.yaml", build), *options)
    cli("history", "runs", "--threshold", "30%", "-o", "out")
    findings = json.loads(Path("out/history.json").read_text())["findings"]
    (step,) = (each for each in findings if each["metric"] == "latency")
    assert (step["kind"], step["first"], step["current"]) == ("step", 3, True)
    assert step["ratio"] == pytest.approx(2, rel=0.2)
