"""Trials of what a nightly needs: surviving kills, scaling to thousands of models, and limits."""

import json
import random
import resource
import shutil
import signal
import subprocess
import tempfile
import time
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil

from benchmarks.common import BIN, ENV, timed, with_peak
from benchmarks.peers import Row
from compare.builtin import catalog
from compare.store.folder import RunFolder

COMMAND = BIN / "compare-perf"
EXAMPLE = Path(__file__).parents[1] / "reports/example"
KILLS, SOAKED = 50, 200


def tiny_suite(folder: str, count: int) -> list[str]:
    """The options that compare one build with itself on `count` copies of a tiny model."""
    model = catalog.chain(2).read_bytes()
    Path(folder, "models").mkdir()
    for index in range(count):
        Path(folder, f"models/m{index}.onnx").write_bytes(model if index < SOAKED else b"unread")
    Path(folder, "list.txt").write_text("".join(f"models/m{i}.onnx\n" for i in range(count)))
    Path(folder, "build.yaml").write_text("{runtime: onnxruntime, threads: 1, models: list.txt}")
    return [COMMAND, "--ref", f"{folder}/build.yaml", "--target", f"{folder}/build.yaml"]


def _start(command: list[str], run: str) -> psutil.Popen:
    options = ["-o", run, "--resume", "--max-pairs", "2", "--nodes", "none"]
    return psutil.Popen(
        [*command, *options], env=ENV, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )


def _samples(run: str) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in Path(run).glob("samples/*.json")}


def kills() -> list[Row]:
    rng, changed, survivors, killed = random.Random(0), 0, 0, 0
    with tempfile.TemporaryDirectory() as folder:
        command, run, seen = tiny_suite(folder, SOAKED), f"{folder}/run", {}
        for _ in range(KILLS):
            harness = _start(command, run)
            time.sleep(rng.uniform(0.05, 4.5))
            workers = harness.children(recursive=True)
            harness.send_signal(rng.choice([signal.SIGINT, signal.SIGTERM, signal.SIGKILL]))
            killed += harness.wait() in (130, -signal.SIGINT, -signal.SIGTERM, -signal.SIGKILL)
            survivors += _alive_after(workers, seconds=2)
            now = _samples(run)
            changed += sum(now.get(name) != content for name, content in seen.items())
            seen = now
        _start(command, run).wait()
        changed += sum(_samples(run).get(name) != content for name, content in seen.items())
        models = json.loads(Path(run, "report.json").read_text())["models"]
    failed = sum(model["verdict"] == "failed" for model in models)
    return [
        {
            "killed": killed,
            "changed": changed,
            "survivors": survivors,
            "before_last": len(seen),
            "models": len(models),
            "failed": failed,
        }
    ]


def _alive_after(workers: list[psutil.Process], seconds: float) -> int:
    deadline = time.monotonic() + seconds
    while True:
        pids = {worker.pid for worker in workers}
        alive = [
            p
            for p in psutil.process_iter(["status"])
            if p.pid in pids and p.info["status"] != psutil.STATUS_ZOMBIE
        ]
        if not alive or time.monotonic() > deadline:
            return len(alive)
        time.sleep(0.05)


def soak() -> list[Row]:
    """The harness's memory and open files, early and late in a long run."""
    with tempfile.TemporaryDirectory() as folder:
        harness, seen = _start(tiny_suite(folder, SOAKED), f"{folder}/run"), []
        while (done := len(list(Path(folder).glob("run/samples/*.json")))) < SOAKED - 2:
            seen.append((done, harness.memory_info().rss / 2**20, harness.num_fds()))
            time.sleep(0.2)
        harness.wait()
    early, late = ([each for each in seen if low <= each[0] < low + 30] for low in (20, 168))
    return [
        {"when": when, "mib": max(e[1] for e in part), "files": max(e[2] for e in part)}
        for when, part in (("early", early), ("late", late))
    ]


def scale() -> list[Row]:
    row: Row = {}
    for count in (2_000, 20_000):
        with tempfile.TemporaryDirectory() as folder:
            row[f"dry_{count}_s"] = timed([*tiny_suite(folder, count), "--dry-run"])[1]
    # Copies of the demo's four models, so that one in four has a node diff.
    example = RunFolder(EXAMPLE)
    run = example.read_run()
    records = list(example.read_records(run))
    with tempfile.TemporaryDirectory() as folder:
        large, ids = RunFolder(Path(folder)), [f"m{index}" for index in range(2000)]
        for index, name in enumerate(ids):
            large.write_record(replace(records[index % len(records)], id=name, name=name), False)
        large.write_run(replace(run, model_ids=ids))
        row["report_s"], row["report_mib"] = with_peak("report", folder)
        page = Path(folder, "report.html")
        row["page_mb"], row["draws_s"] = page.stat().st_size / 1e6, [_draw(page) for _ in range(5)]
    return [row]


def _draw(page: Path) -> float:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        start = time.monotonic()
        tab.goto(page.as_uri())
        tab.screenshot()
        return time.monotonic() - start


def limits() -> list[Row]:
    """Each refusal, with the harness's address space capped at 1 GiB."""
    aliases = "".join(f"a{i}: &a{i} [{f'*a{i - 1},' * 9}]\n" for i in range(1, 12))
    entry = "runtime: onnxruntime\nmodels: [{{path: {}}}]".format
    configs = {
        "config size": "#" * 5 * 2**20,
        "YAML nesting": "[" * 100_000,
        "YAML aliases": "a0: &a0 [x]\n" + aliases,
        "extends cycle": "extends: build.yaml",
        "list size": entry("large.txt"),
        "generated inputs": entry("open.onnx, shapes: {n: 1000000000}"),
        "given inputs": entry("open.onnx, inputs: bomb.npz"),
        "log size": "",
    }
    rows: list[Row] = []
    with tempfile.TemporaryDirectory() as folder:
        _hostile_files(Path(folder))
        for name, config in configs.items():
            Path(folder, "build.yaml").write_text(config)
            words = ["--ref", "build.yaml", "--target", "build.yaml"]
            words = words if config else ["import", "--ref", "large.txt", "--target", "large.txt"]
            start = time.monotonic()
            done = subprocess.run(
                [COMMAND, *words],
                cwd=folder,
                env=ENV,
                capture_output=True,
                text=True,
                timeout=120,
                preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30)),
            )
            is_refused = done.returncode == 2 and ("limit" in done.stderr or "cycle" in done.stderr)
            rows.append({"limit": name, "refused": is_refused, "s": time.monotonic() - start})
    return rows


def _hostile_files(folder: Path) -> None:
    import onnx

    with (folder / "large.txt").open("wb") as file:
        file.truncate(4 * 2**30)
    model = onnx.load(catalog.chain(2))
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "n"
    onnx.save(model, folder / "open.onnx")
    with (
        zipfile.ZipFile(folder / "bomb.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("x.npy", "w", force_zip64=True) as file,
    ):
        np.save(file, np.broadcast_to(np.float32(0), (2**22 + 1, 128)))
