"""Refreshes reports/example, the README's output and its picture: `make example`.

With --measure it runs the demo first. Without, it renders the stored samples again.
"""

import os
import re
import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

import compare
from compare.cli import invoke
from compare.config.cache import cache_folder

EXAMPLE = Path("reports/example")

os.environ["COLUMNS"] = "100"
os.chdir(Path(__file__).parents[1])
if "--measure" in sys.argv:
    shutil.rmtree(EXAMPLE, ignore_errors=True)
    compare.run("configs/cfg_a.yaml", "configs/cfg_b.yaml", output_dir=EXAMPLE, progress=True)
    for bulky in ("captures", "logs"):
        shutil.rmtree(EXAMPLE / bulky)
    (EXAMPLE / ".compare-perf.lock").unlink(missing_ok=True)
    for path in [EXAMPLE / "run.json", *EXAMPLE.glob("samples/*")]:
        stored = path.read_text().replace(str(cache_folder("")), "CACHE")
        path.write_text(stored.replace(f"{Path.cwd()}/", ""))
invoke(["report", str(EXAMPLE)])

readme, shown = Path("README.md"), f"```text\n{compare.load(EXAMPLE)}```"
readme.write_text(
    re.sub(r"```text\n.*?```", lambda _: shown, readme.read_text(), count=1, flags=re.S)
)

with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1180, "height": 600})
    page.goto((EXAMPLE / "report.html").absolute().as_uri())
    page.screenshot(path="docs/report.png", full_page=True)
