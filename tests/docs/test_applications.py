"""The commands of docs/applications.md, on the real MiniLM and two real releases."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, write
from huggingface_hub import hf_hub_download

import compare

PAGE = (ROOT / "docs/applications.md").read_text()
APP, SCORE = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
COMMANDS = re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)
SENTENCES = ["A cat sleeps.", "The kitten is asleep.", "Prices rose again.", "It costs more now."]


@pytest.mark.slow
def test_the_page_leads_from_a_program_to_a_verdict():
    for file in ("tokenizer.json", "onnx/model.onnx", "onnx/model_quantized.onnx"):
        hf_hub_download("Xenova/all-MiniLM-L6-v2", file, local_dir="minilm")
    write("app.py", APP), write("score.py", SCORE), write("sentences.txt", "\n".join(SENTENCES))
    write("requirements.txt", "tokenizers>=1\nonnxruntime==1.20.1")
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for commands in COMMANDS:  # two pairs show that they run, and prove nothing of speed
        subprocess.run(["bash", "-ec", f"{commands.strip()} --max-pairs 2"], env=env)
    replay, upgrade, int8 = (compare.load(name).to_dict() for name in ("replay", "upgrade", "int8"))
    assert (replay["models"][0]["outputs"]["verdict"], replay["total_model_time"]["share"]) == (
        "match",
        1,
    )
    (function,) = upgrade["models"]
    assert [each["version"] for each in upgrade["builds"].values()] == ["1.21.0", "1.32.0"]
    assert [part["name"] for part in function["parts"]] == ["model", "outside the models"]
    assert function["outputs"]["matching"] == len(SENTENCES)
    assert (int8["exit_code"], int8["models"][0]["outputs"]["scores"]) == (
        0,
        {"same_neighbour": {"ref": 1, "target": 1}},
    )
