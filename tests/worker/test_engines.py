"""The engines that generate by themselves, and the logs of their own benchmarks."""

import json
import shutil
from pathlib import Path

import decoders
import pytest
from helpers import ROOT, write

import compare
from compare.builtin import catalog
from compare.parsers import logs
from compare.worker import genai_options
from compare.worker.adapter import BadOption
from compare.worker.messages import Setup

slow = pytest.mark.slow
ONNXRUNTIME_GENAI, OPENVINO_GENAI = "onnxruntime-genai==0.18.0", "openvino-genai==2026.4.1.0"
UNREAD = ROOT.parent / "shared/logs/index-unread.json"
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
@pytest.mark.parametrize(
    "make", [decoders.edited, decoders.in_place, decoders.sliding, decoders.hybrid]
)
def test_onnxruntime_genai_says_what_a_plain_loop_does_and_has_node_times(make):
    sides = side(make("m")), side("m", ONNXRUNTIME_GENAI)
    (model,) = compare.run(*sides, **BRIEF | {"nodes": "all"}).models
    assert (model["outputs"]["verdict"], model["outputs"]["kl"] < 1e-6) == ("match", True)
    assert {"first_token", "next_token", "rss", "load"} <= model["metrics"].keys()
    phases = {each["phase"] for each in model["nodes"] if each["target_us"]}
    assert phases == {"first_token", "next_token"}


@pytest.mark.parametrize(
    ("runtime", "base"), [("onnxruntime", decoders.in_place), ("openvino", decoders.edited)]
)
def test_a_hybrid_decoders_states_are_carried_from_step_to_step(runtime, base):
    right, stuck = decoders.hybrid("a", base), decoders.hybrid("b", base, is_stuck=True)
    own = side(right) | {"runtime": runtime, "precision": "f32"}
    if base is decoders.in_place:  # the ref then passes its cache in the other way
        right = decoders.hybrid("c", lambda folder: base(folder, shares_buffers=False))
    verdicts = [compare.run(side(p), own, **BRIEF).models[0]["outputs"] for p in (right, stuck)]
    assert [each["verdict"] for each in verdicts] == ["match", "differ"]


def test_a_generation_that_is_shorter_than_its_sliding_window_runs():
    sides = side(decoders.in_place("a")), side(decoders.sliding("b"))
    assert compare.run(*sides, **BRIEF).models[0]["outputs"]["verdict"] == "match"


@pytest.mark.pure
def test_genais_options_get_its_own_types_and_an_unknown_one_is_refused():
    def split(device="CPU", **options):
        return genai_options.split(Setup("latency", device, 2, None, None, None, options))

    given = {"graph_optimization_level": "basic", "enable_mem_pattern": "no", "session.x": "true"}
    assert list(split(**given)[0].values()) == [2, "ORT_ENABLE_BASIC", False, "1"]
    assert split("CUDA", device_id="1")[1] == {"device_id": "1"}
    with pytest.raises(BadOption, match="did you mean 'enable_mem_pattern'"):
        split(enable_mem_patern="0")
    with pytest.raises(BadOption, match="choose from disable_all, basic"):
        split(graph_optimization_level="most")


@slow
def test_genai_takes_real_options_and_refuses_a_misspelt_one():
    build = side(decoders.edited("m"), ONNXRUNTIME_GENAI)
    options = {"graph_optimization_level": "basic", "session.intra_op.allow_spinning": False}
    result = compare.run(build, build | {"options": options}, **BRIEF)
    assert result.models[0]["outputs"]["verdict"] == "match"
    with pytest.raises(compare.Error, match=r"did you mean 'session\.intra_op\.allow_spinning'"):
        compare.run(build, build | {"options": {"session.intra_op.allow_spining": 0}}, **BRIEF)


@slow
def test_genai_gives_the_same_logits_where_it_may_append_only_once():
    """DirectML and QNN are not at hand, so the real engine is made to refuse as it does there."""
    write(
        "once/sitecustomize.py",
        """
import os, sys
os.environ["OPENBLAS_NUM_THREADS"] = "1"
import onnxruntime_genai as og
real = og.Generator.append_tokens
def append_tokens(generator, tokens):
    assert not len(generator.get_sequence(0)), "Continuous decoding is not supported"
    real(generator, tokens)
og.Generator.append_tokens = append_tokens
real_config = og.Config
def config(folder):
    sys._getframe(1).f_globals["CAN_APPEND"] = ()
    return real_config(folder)
config.overlay = real_config.overlay
og.Config = config
""",
    )
    build = side(decoders.edited("m"), ONNXRUNTIME_GENAI)
    once = build | {"env": {"PYTHONPATH": str(Path("once").absolute())}}
    assert compare.run(build, once, **BRIEF).models[0]["outputs"]["verdict"] == "match"
    wrong = once | {"models": side(decoders.with_a_wrong_cache("b"))["models"]}
    assert compare.run(build, wrong, **BRIEF).models[0]["outputs"]["verdict"] == "differ"


@slow
def test_openvino_genai_does_not_time_another_pipeline_than_an_npu_uses():
    engine = side(catalog.decoder(".xml"), OPENVINO_GENAI) | {"device": "NPU"}
    with pytest.raises(compare.Error, match=r"FILE\.py:FUNCTION"):
        compare.run(engine, engine, **BRIEF)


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


def test_only_llama_benchs_own_errors_fail_a_whole_run():
    warned = "ggml_vulkan: error: no device, failed to load a back end\n" + TABLE.format(80)
    assert not any(log.error for log in logs.parse(warned))
    assert "no device" in logs.parse(warned[:-25])[-1].error
    assert logs.parse("test_gen: failed to decode generation batch\n" + warned)[-1].error


MODEL_BENCHMARK = """Batch size: 1, prompt tokens: 16, tokens to generate: 8
Prompt processing (time to first token):
\tavg (us):       9000
\tavg (tokens/s): 1777.8
\tp50 (us):       8000
Token generation:
\tavg (us):       2500
\tavg (tokens/s): 400
\tp50 (us):       2000
Peak working set size: 104857600 bytes (100 MB)
"""
BENCHMARK_GENAI = """Load time: 50.00 ms
Generate time: 22.00 ± 0.10 ms
TTFT: 8.00 ± 0.20 ms
TPOT: 2.00 ± 0.01 ms/token
Throughput: 400.00 ± 1.00 tokens/s
"""


@pytest.mark.parametrize(
    ("text", "more"), [(MODEL_BENCHMARK, {"rss": 100}), (BENCHMARK_GENAI, {"load": 50})]
)
def test_each_engines_own_benchmark_is_read(text, more):
    first, second = logs.parse(text * 2)
    expected = {"first_token": 8, "next_token": 2, "throughput": 400} | more
    assert first.metrics == second.metrics == expected
    assert logs.parse(text[: text.rindex("\n", 0, -1)])[0].error


@pytest.mark.skipif(not UNREAD.exists(), reason="needs the real logs")
def test_real_logs_of_the_engines_and_of_2020_give_their_listed_values():
    names = {"tokens_per_s": "throughput", "rss_bytes": "rss"}
    for entry in json.loads(UNREAD.read_text()):
        (log,) = logs.parse((UNREAD.parent / entry["file"]).read_text())
        for key, value in entry["expect"].items():
            name = names.get(key, key.removesuffix("_ms").removesuffix("_median"))
            if not name.endswith("token_avg"):
                found = (log.facts | log.metrics)[name] * (2**20 if name == "rss" else 1)
                assert found == pytest.approx(value), (entry["file"], key)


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
