from pathlib import Path

import numpy as np
from helpers import dense_model


def test_two_models_that_agree_get_no_word_on_the_installation_or_on_saved_outputs(cli):
    Path("requests").mkdir()
    for seed in range(2):
        x = np.random.default_rng(seed).standard_normal((8, 64), np.float32)
        np.savez(f"requests/{seed}.npz", x=x)
    sides = ["--ref", dense_model("a.onnx"), "--target", dense_model("b.onnx", seed=1)]
    options = ["--inputs", "requests", "--gate", "outputs", "--tolerance", 5, "-o", "out"]
    code, brief, _ = cli(*sides, *options)
    whole = " ".join(cli("report", "out", "-v")[1].split())
    assert (code, "outputs/" in brief, "outputs/" in whole) == (0, False, True)
    assert "same installation" not in whole
