"""The README's recipes, as a user runs them: installed from a wheel, and outside the checkout."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT

import compare

SECTION = (ROOT / "README.md").read_text().partition("\n## Recipes")[2].partition("\n## ")[0]
RECIPES = re.findall(r"```sh\n(.*?)```", SECTION, re.DOTALL)
UV = [sys.executable, "-m", "uv", "--quiet"]


def install(source):
    subprocess.run([*UV, "venv", "--python", sys.executable, "env"], check=True)
    pins = ["-c", ROOT / "constraints.txt", "--compile-bytecode"]
    subprocess.run([*UV, "pip", "install", "--python", "env", *pins, source], check=True)


def run_recipes():
    env = os.environ | {"PATH": f"{Path('env/bin').absolute()}{os.pathsep}{os.environ['PATH']}"}
    # Beside another test, a sweep's close calls would each use their whole budget.
    recipes = [each.replace("--sweep auto", "--sweep auto --max-pairs 6") for each in RECIPES]
    upgrade, why, int8, settings, generation, gate = (
        subprocess.run(["bash", "-ec", each], env=env, stdout=subprocess.PIPE, text=True)
        for each in recipes
    )
    assert (upgrade.returncode, "LRN" in upgrade.stdout) == (1, True)
    assert (why.returncode, "LRN" in Path("why/repro.json").read_text() + why.stdout) == (0, True)
    (model,) = compare.load("int8").models
    assert (model["files"]["target"]["precision"], "least cosine" in int8.stdout) == (
        "quantised",
        True,
    )
    assert (settings.returncode in (0, 1, 4), "threads=2" in settings.stdout) == (True, True)
    assert {"first_token", "next_token"} <= compare.load("llm").models[0]["metrics"].keys()
    assert "top-1 agreement" in generation.stdout
    assert (gate.returncode, "1 accepted" in gate.stdout) == (0, True)


@pytest.mark.slow
def test_every_recipe_runs_from_a_wheel():
    subprocess.run([*UV, "build", "--wheel", "--out-dir", "dist", ROOT], check=True)
    install(*Path("dist").glob("*.whl"))
    run_recipes()
