"""Real applications: recorded and replayed, and written as functions. See apps/."""

import itertools
import json
import shutil
import statistics
import sys
import tempfile
import wave
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.common import timed
from benchmarks.peers import Row
from benchmarks.tables import out_of, table
from compare.builds.environments import environment_for
from compare.config.cache import cache_folder

APPS = Path(__file__).with_name("apps")
WORK = cache_folder("benchmark-applications")  # the programs run in this folder
COMMAND = [sys.executable, "-m", "compare"]
ONNXRUNTIMES = ("onnxruntime==1.21.0", "onnxruntime==1.32.0")
OPENVINOS = ("openvino==2025.4.0", "openvino==2026.5.1")
LITERTS = ("ai-edge-litert==2.1.6", "ai-edge-litert==2.4.1")
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
OCR = ["opencv-python-headless==4.11.0.86"]
PROGRAMS = {  # the packages, the arguments of Python, and the releases to replay between
    "rapidocr-onnxruntime": (
        ["rapidocr-onnxruntime==1.4.4", *OCR],
        [APPS / "ocr.py", "rapidocr_onnxruntime", *(f"pictures/{n}.png" for n in range(8))],
        ONNXRUNTIMES,
    ),
    "Piper": (
        ["piper-tts==1.8.0"],
        ["-m", "piper", "-m", f"piper/{VOICE}", "-i", "sentences.txt", "-f", "speech.wav"],
        ONNXRUNTIMES,
    ),
    "rapidocr-openvino": (
        ["rapidocr-openvino==1.4.4", "numpy<2", *OCR],
        [APPS / "ocr.py", "rapidocr_openvino", *(f"pictures/{n}.png" for n in range(8))],
        OPENVINOS,
    ),
}
FUNCTIONS = {  # the function, its requests, its other packages, and the releases
    "MiniLM": ("embed.py:embed", "sentences.txt", ["tokenizers==1.0.1"], ONNXRUNTIMES),
    "Whisper tiny": ("transcribe.py:transcribe", "speech", ["transformers==4.57.6"], ONNXRUNTIMES),
    "LiteRT": ("landmarks.py:landmarks", "seeds.jsonl", [], LITERTS),
}
RECORDINGS = 7  # the programs' own times vary by more than recording adds
REPEATS = 3
STARTS = ("The river", "A small wooden boat", "Every morning the old baker from the next village")
MIDDLES = ("passes", "waits beside", "turns away from")
ENDS = ("the bridge.", "the long road that leads up into the hills.", "the market.", "a tall tree.")


def schedule() -> Iterator[tuple[str, dict[str, Any]]]:
    yield from (("recorded", {"name": name}) for name in PROGRAMS)
    yield from (("function", {"name": name}) for name in FUNCTIONS)


def recorded(name: str) -> list[Row]:
    """Time the program with and without `record` in turn, and replay the last recording."""
    packages, arguments, releases = PROGRAMS[name]
    program = [_python_with(packages), *arguments]
    with tempfile.TemporaryDirectory() as folder:
        said, plain, watched = timed(program, folder=_work())[0], [], []
        for number in range(RECORDINGS):
            plain.append(timed(program, folder=WORK)[1])
            record = [*COMMAND, "record", "-o", f"{folder}/{number}", "--", *program]
            output, seconds = timed(record, folder=WORK)
            watched.append(seconds)
            assert output == said
        report, seconds = _compare(releases, "--models", f"{folder}/{number}")
    models = report["models"]
    return [
        {
            "plain_s": statistics.median(plain),
            "added": statistics.median(watched) / statistics.median(plain) - 1,
            "models": len(models),
            "ran": sum(bool(each["metrics"]) for each in models),
            "requests": sum(each["outputs"]["requests"] for each in models),
            "total": report["total_model_time"]["ratio"],
            "exit_code": report["exit_code"],
            "because": _not_passing(models),
            "pairs": sum(each["pairs"] for each in models),
            "s": seconds,
        }
    ]


def function(name: str) -> list[Row]:
    """Compare identical builds, and then two releases. MiniLM's bare model alternates with it."""
    source, inputs, packages, releases = FUNCTIONS[name]
    options = ["--inputs", inputs, *(word for each in packages for word in ("--with", each))]
    own, same = ["--models", f"{APPS}/{source}", *options], [releases[1]] * 2
    for release in releases:  # installing is no part of the time
        _compare([release] * 2, *own, "--gate", "outputs", "--max-time", 0.01)
    rows = []
    for _ in range(REPEATS if name == "MiniLM" else 1):
        report, seconds = _compare(same, *own)
        rows.append(_row(report, seconds, "identical"))
        if name == "MiniLM":
            rows[-1]["bare_s"] = _compare(same, "--models", "minilm/onnx/model.onnx", *options)[1]
    return [*rows, _row(*_compare(releases, *own), " to ".join(releases))]


def _not_passing(models: list[dict[str, Any]]) -> str:
    """Name the checks that kept a run from exit 0."""
    checks = [check for model in models for check in model["checks"]]
    states = ("failed", "suspect", "not made")
    return ", ".join(dict.fromkeys(each["name"] for each in checks if each["state"] in states))


def _row(report: dict[str, Any], seconds: float, builds: str) -> Row:
    (model,) = report["models"]
    row = {"builds": builds, "exit_code": report["exit_code"], "pairs": model["pairs"]}
    return row | {"ratio": model["metrics"]["latency"]["ratio"], "s": seconds, "bare_s": None}


def _compare(builds: Any, *options: object) -> tuple[dict[str, Any], float]:
    with tempfile.TemporaryDirectory() as folder:
        command = [*COMMAND, "--ref", builds[0], "--target", builds[1], *options, "-o", folder]
        seconds = timed(command, allowed=(0, 1, 3, 4), folder=_work())[1]
        return json.loads(Path(folder, "report.json").read_text()), seconds


def _python_with(packages: list[str]) -> str:
    # rapidocr asks for the OpenCV that needs a display, which would overwrite the other.
    drop = WORK / "overrides.txt"
    WORK.mkdir(parents=True, exist_ok=True)
    drop.write_text('opencv-python; sys_platform == "never"')
    return environment_for([*packages, f"--override {drop.as_uri()}"], None, []).python


def _work() -> Path:
    """Return the folder of the models and requests, which is filled once."""
    if (WORK / "ready").exists():
        return WORK
    from huggingface_hub import hf_hub_download

    whisper = ["onnx/encoder_model.onnx", "onnx/decoder_model_merged.onnx", "config.json"]
    whisper += ["preprocessor_config.json", "tokenizer.json", "tokenizer_config.json"]
    for folder, repository, files in (
        ("minilm", "Xenova/all-MiniLM-L6-v2", ["onnx/model.onnx", "tokenizer.json"]),
        ("whisper", "Xenova/whisper-tiny", [*whisper, "vocab.json", "merges.txt"]),
        ("piper", "rhasspy/piper-voices", [VOICE, f"{VOICE}.json"]),
    ):
        for file in files:
            hf_hub_download(repository, file, local_dir=WORK / folder)
    install = ["pip", "install", "--no-deps", "--python", sys.executable, "--target", WORK / "own"]
    timed([sys.executable, "-m", "uv", *install, "mediapipe==0.10.21"])
    shutil.copytree(WORK / "own/mediapipe/modules", WORK / "mediapipe/modules", dirs_exist_ok=True)
    sentences = list(map(" ".join, itertools.product(STARTS, MIDDLES, ENDS)))
    (WORK / "sentences.txt").write_text("\n".join(sentences))
    (WORK / "seeds.jsonl").write_text("\n".join(map(str, range(20))))
    _draw(sentences)
    _speak(sentences[:12:4])
    (WORK / "ready").touch()
    return WORK


def _draw(sentences: list[str]) -> None:
    from matplotlib.figure import Figure

    (WORK / "pictures").mkdir(exist_ok=True)
    for number in range(8):
        figure = Figure(figsize=(8 + number, 5))
        for line, text in enumerate(sentences[number::7]):
            figure.text(0.03, 0.85 - 0.17 * line, text[: 30 + 5 * number], fontsize=16)
        figure.savefig(WORK / f"pictures/{number}.png", dpi=100)


def _speak(sentences: list[str]) -> None:
    """Have Piper read each sentence, and save it as the samples that Whisper takes."""
    from scipy.signal import resample_poly

    (WORK / "speech").mkdir(exist_ok=True)
    piper = [_python_with(PROGRAMS["Piper"][0]), "-m", "piper", "-m", f"piper/{VOICE}"]
    for number, text in enumerate(sentences):
        timed([*piper, "-f", "speech.wav", "--", text], folder=WORK)
        with wave.open(str(WORK / "speech.wav")) as file:
            samples = np.frombuffer(file.readframes(file.getnframes()), np.int16) / 2**15
            audio = resample_poly(samples, 16000, file.getframerate())
        np.save(WORK / f"speech/{number}.npy", audio.astype(np.float32))


def _recorded_table(frame: pd.DataFrame) -> str:
    rows = [
        [
            *(run.name, f"{run.plain_s:.1f} s", f"{run.added:+.1%}", f"{run.ran}/{run.models}"),
            *(run.requests, f"{run.total - 1:+.1%}"),
            f"{run.exit_code} ({run.because})" if run.because else run.exit_code,
            *(run.pairs, f"{run.s:.0f} s"),
        ]
        for run in frame.itertuples()
    ]
    header = "program|its time|`record` adds|models that ran|requests|total time|exit|pairs|replay"
    return table(header, rows)


def _function_table(frame: pd.DataFrame) -> str:
    rows = [
        [
            *(name, builds, out_of(own.exit_code == 0), f"{own.ratio.mean() - 1:+.1%}"),
            *(f"{own.pairs.mean():.0f}", f"{own.s.mean():.0f} s"),
            f"{own.s.sum() / own.bare_s.sum():.2f}" if own.bare_s.notna().any() else "",
        ]
        for (name, builds), own in frame.groupby(["name", "builds"], sort=False)
    ]
    return table("function|builds|exit 0|latency|pairs|time|over the bare model's", rows, words=2)


TRIALS = {"recorded": recorded, "function": function}
TABLES = {"recorded": _recorded_table, "function": _function_table}
