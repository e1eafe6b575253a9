"""The engines that generate by themselves, and the logs of their own benchmarks."""

import json
import shutil
from pathlib import Path

import decoders
import pytest
from helpers import write

import compare
from compare.builtin import catalog
from compare.parsers import logs

slow = pytest.mark.slow
ONNXRUNTIME_GENAI, OPENVINO_GENAI = "onnxruntime-genai==0.18.0", "openvino-genai==2026.4.1.0"
BRIEF = {"generate": "12,16", "max_pairs": 1, "nodes": "none"}
TABLE = """\
| model          |     size | params | backend | threads |          test |            t/s |
| -------------- | -------: | -----: | ------- | ------: | ------------: | -------------: |
| llama 1B Q4_0  | 85.8 MiB |  135 M | CPU     |       2 |         pp128 | 640.00 ± 10.01 |
| llama 1B Q4_0  | 85.8 MiB |  135 M | CPU     |       2 |   tg32 @ d128 |  {:.2f} ± 1.20 |

build: 1234abc (9000)
"""
LLM_BENCH = """\
[ INFO ] Model path=/m, openvino runtime version: 2026.4.0-1
[ INFO ] From pretrained time: 1.50s
[ INFO ] Benchmarking iter nums(exclude warm-up): 2, prompt nums: 1
[ INFO ] [warm-up][P0] First token latency: 900.00 ms, other tokens latency: 50.00 ms/token
[ INFO ] [1][P0] First token latency: 200.00 ms, other tokens latency: 19.00 ms/token
[ INFO ] [2][P0] First token latency: 202.00 ms, other tokens latency: 21.00 ms/token
"""


def side(path, package=None):
    models = {"models": [{"name": "m", "path": str(path)}], "threads": 1}
    if package is None:
        return {"runtime": "onnxruntime", **models}
    return {"runtime": package.partition("=")[0], "packages": [package], **models}


@slow
@pytest.mark.parametrize("make", [decoders.edited, decoders.in_place])
def test_onnxruntime_genai_says_what_a_plain_loop_does_and_has_node_times(make):
    sides = side(make("m")), side("m", ONNXRUNTIME_GENAI)
    (model,) = compare.run(*sides, **BRIEF | {"nodes": "all"}).models
    assert (model["outputs"]["verdict"], model["outputs"]["kl"] < 1e-6) == ("match", True)
    assert {"first_token", "next_token", "rss", "load"} <= model["metrics"].keys()
    phases = {each["phase"] for each in model["nodes"] if each["target_us"]}
    assert phases == {"first_token", "next_token"}


@slow
def test_onnxruntime_genai_shows_a_fault_in_the_cache():
    paths = decoders.edited("a"), decoders.with_a_wrong_cache("b")
    result = compare.run(*(side(p, ONNXRUNTIME_GENAI) for p in paths), **BRIEF)
    assert (result.models[0]["outputs"]["verdict"], result.exit_code) == ("differ", 1)


@slow
def test_openvino_genai_says_what_a_plain_loop_does_and_not_what_another_model_does():
    engine = side(catalog.decoder(".xml"), OPENVINO_GENAI)
    plain = side(decoders.edited("a")), side(decoders.with_a_wrong_cache("b"))
    same, other = (compare.run(each, engine, **BRIEF).models[0] for each in plain)
    assert {"first_token", "next_token", "rss", "load"} <= same["metrics"].keys()
    assert (same["outputs"]["verdict"], same["outputs"]["kl"]) == ("match", None)
    assert other["outputs"]["verdict"] != "match"


@pytest.mark.parametrize(
    ("runtime", "keys", "reason"),
    [
        ("onnxruntime-genai", {}, "generate"),
        ("onnxruntime-genai", {"generate": "8,4"}, "has no genai_config.json"),
        ("llama-bench", {"generate": "prompt=Hi,4"}, "makes its own tokens"),
    ],
)
def test_what_an_engine_cannot_run_is_refused_before_it_is_installed(runtime, keys, reason):
    Path(decoders.edited("m"), "genai_config.json").unlink()
    model = "builtin:decoder" if runtime == "llama-bench" else "m"
    with pytest.raises(compare.Error, match=reason):
        compare.run({"runtime": runtime}, {"runtime": runtime}, model, **keys)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("llama-bench"), reason="needs llama.cpp")
def test_llama_bench_runs_both_phases():
    build = {"runtime": "llama-bench", "threads": 1}
    result = compare.run(build, build, "builtin:decoder", **BRIEF)
    (model,) = result.models
    assert {"first_token", "next_token", "throughput", "rss"} <= model["metrics"].keys()
    assert (model["outputs"]["verdict"], bool(result.builds["ref"]["version"])) == (
        "not checked",
        True,
    )


def test_llama_benchs_table_and_json_give_the_same():
    common = {"build_commit": "1234abc", "build_number": 9000, "model_type": "llama 1B Q4_0"}
    rows = [
        common | {"n_prompt": 128, "n_gen": 0, "n_depth": 0, "samples_ns": [2e8] * 3},
        common | {"n_prompt": 0, "n_gen": 32, "n_depth": 128, "avg_ns": 4e8},
    ]
    expected = {
        "pp128": {"first_token": 200, "throughput": 640},
        "tg32 @ d128": {"next_token": 12.5, "throughput": 80},
    }
    for text in (TABLE.format(80), json.dumps(rows, indent=2), "\n".join(map(json.dumps, rows))):
        assert {log.name: log.metrics for log in logs.parse(text)} == expected
        assert logs.parse(text[:-25], "llama_bench")[-1].error


def test_llm_benchs_log_leaves_out_the_warm_up_and_fails_if_cut_off():
    (log,) = logs.parse(LLM_BENCH)
    assert log.metrics == {"first_token": 201, "next_token": 20, "throughput": 50, "load": 1500}
    assert logs.parse(LLM_BENCH[:-40])[0].error


def test_imported_tables_show_which_phase_regressed(cli):
    for run in range(6):
        write(f"old/smol_run{run}.md", TABLE.format(80 + run / 10))
        write(f"new/smol_run{run}.md", TABLE.format(60 + run / 10))
    assert cli("import", "--ref", "old", "--target", "new", "-o", "run")[0] == 1
    slower, other = compare.load("run").models
    assert (slower["metrics"]["next_token"]["verdict"], "tg32" in slower["name"]) == (
        "regressed",
        True,
    )
    assert other["metrics"]["first_token"]["verdict"] == "unchanged"
