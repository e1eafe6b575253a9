"""A user's Python function as the model."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from functions import LOADERS, QUICK, SENTENCES, app, layers, result_of, sentences, side
from helpers import RUNTIMES, config_files, wheel, write

import compare
from compare.models.local_imports import local_imports

UPPER = "def run(text): return text.upper()"
SPEED = {"gate": "latency,outputs", "threshold": "20%"}
TWO_MODELS = """
first, second = load("first.onnx"), load("slow/second.onnx" if FAULT == "model" else "second.onnx")
def run(text):
    x = np.random.default_rng(len(text)).standard_normal((24 + len(text), 256), np.float32)
    spin(0.004 if FAULT == "outside" else 0.0002)
    return second(second(first(x)))
"""


def two_models(runtime, fault, **options):
    layers("first.onnx"), layers("second.onnx"), layers("slow/second.onnx", pooling=65)
    builds = (side(each, runtime, threads=1, precision="f32") for each in (None, fault))
    function = app(LOADERS[runtime] + TWO_MODELS) + ":run"
    options |= {"inputs": sentences(), "output_dir": "run", **SPEED}
    return compare.run(*config_files(*builds), function, **options)


def test_identical_builds_pass_whatever_the_function_prints_draws_or_changes():
    body = """
        import dataclasses, random
        @dataclasses.dataclass
        class Found:
            words: list
            noise: np.ndarray
        bias = random.random() + np.random.rand(4)
        def run(request):
            print("working on", request, flush=True)
            spin(0.002)
            return Found(list(set(request.pop("words"))), bias)
    """
    lines = (json.dumps({"words": list("abcdefgh"[:n])}) for n in range(4, 9))
    result = result_of(body, inputs=write("requests.jsonl", "\n".join(lines)), **SPEED)
    (model,) = result.models
    assert (result.exit_code, model["name"], model["source"][-10:]) == (0, "run", "app.py:run")
    assert (model["outputs"]["verdict"], model["outputs"]["matching"]) == ("match", 5)


def test_wrong_text_names_its_request():
    body = "def run(text): return text + '!' * (bool(FAULT) and text == 'two words')"
    result = result_of(body, **QUICK)
    found = result.models[0]["outputs"]
    assert (result.exit_code, found["worst_request"], found["matching"]) == (1, "line 2", 3)


def test_numbers_that_are_slightly_wrong_differ():
    body = "def run(text): return np.linspace(0, len(text), 9) * (1.02 if FAULT else 1)"
    assert result_of(body, **QUICK).exit_code == 1


def test_a_leak_is_caught():
    body = """
        kept = []
        def run(text):
            kept.extend([text * 2**18] if FAULT else [])
            return text
    """
    result = result_of(body, gate="rss_growth")
    assert (result.exit_code, result.models[0]["because"]) == (1, ["rss_growth"])


def test_an_exception_names_the_users_file_and_line():
    write("helper.py", "import json\ndef parse(text):\n    return json.loads(text)\n")
    body = """
        import helper
        def run(text): return helper.parse(text) if FAULT and "now" in text else text
    """
    result = result_of(body, **QUICK)
    message = result.models[0]["error"]["message"]
    assert (result.exit_code, "line 3: helper.py:3: JSONDecodeError" in message) == (1, True)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("import no_such_package\ndef run(text): ...", "app.py:9: ModuleNotFoundError"),
        ("def run(text: ...", "app.py:9: SyntaxError"),
        ("import sys\ndef run(text): sys.exit(0)", "app.py:10: SystemExit"),
        ("def run(): return 1", "run() is called with one request"),
        ("def run(text): pass", "the function returns nothing"),
        ("def run(text): return object()", "cannot be compared"),
    ],
)
def test_a_function_that_no_side_can_check_does_not_pass(body, words):
    result = result_of(body, **QUICK)
    assert (result.exit_code, words in result.models[0]["error"]["message"]) == (3, True)


@pytest.mark.parametrize(
    "body",
    [
        "async def run(text):\n    await asyncio.sleep(0)\n    return work(text)",
        "def run(text):\n    yield work(text)",
        "async def run(text):\n    yield work(text)",
    ],
)
def test_work_that_is_put_off_is_timed(body):
    work = "import asyncio\ndef work(text):\n    spin(0.005)\n    return text\n"
    result = result_of(work + body, **QUICK)
    assert (result.exit_code, result.models[0]["metrics"]["latency"]["ref"] > 2) == (0, True)


def test_async_calls_overlap_in_one_loop_with_tput():
    body = """
        import asyncio
        loops = set()
        async def run(text):
            loops.add(asyncio.get_running_loop())
            await asyncio.sleep(0.002)
            assert len(loops) == 1
            return text
    """
    assert result_of(body, mode="throughput", overrides="streams=3", **QUICK).exit_code == 0


def seen_by_the_function(**options):
    body = "def run(*request):\n    print(ascii(request), file=open('seen', 'a'))\n    return 'x'"
    sides = side(), side()
    assert compare.run(*sides, f"{app(body)}:run", **QUICK, **options).exit_code == 0
    return set(Path("seen").read_text().splitlines())


def test_requests_are_lines_in_any_encoding():
    Path("lines.TXT").write_bytes("one\r\n\r\nt\u00e9\u2028x\r\n".encode("utf-16"))
    assert seen_by_the_function(inputs="lines.TXT") == {"('one',)", r"('t\xe9\u2028x',)"}


def test_requests_are_the_paths_of_a_folders_files_even_if_it_has_one():
    path = write("documents/only.txt", "a\nb").absolute()
    write("documents/.hidden", "")
    assert seen_by_the_function(inputs="documents") == {ascii((str(path),))}


def test_without_inputs_a_function_gets_no_request():
    assert seen_by_the_function() == {"()"}


def test_python_takes_the_function_itself_and_arrays(monkeypatch):
    write("own_module.py", "def total(request): return request['x'].sum(axis=0)")
    monkeypatch.syspath_prepend(".")
    import own_module

    requests = [{"x": np.arange(2.0 * rows).reshape(rows, 2)} for rows in (1, 2)]
    result = compare.run(side(), side(), own_module.total, inputs=requests, **QUICK)
    assert (result.exit_code, result.models[0]["outputs"]["matching"]) == (0, 2)
    with pytest.raises(compare.Error, match="top of a module"):
        compare.run(side(), side(), lambda: 1)


def test_two_functions_are_compared_on_one_build(cli):
    app(UPPER + "\ndef other(text): return text.title()")
    sides = ["--ref", "app.py:run", "--target", "app.py:other", "--inputs", sentences()]
    code, out, _ = cli(*sides, "--gate", "outputs")
    assert (code, "1 of 4" in out) == (1, True)


@pytest.mark.pure
@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["app.py:rn"], "has no function 'rn'; did you mean 'run'"),
        (["app.py"], "write it as FILE.py:FUNCTION"),
        (["ap.py:run"], "did you mean 'app.py'"),
        (["app.py:run", "--inputs", "bad.jsonl"], "bad.jsonl, line 3: is not JSON"),
        (["app.py:run", "--inputs", "empty.txt"], "holds no request"),
        (["app.py:run", "--inputs", "absent.txt"], "does not exist"),
        (["app.py:run", "--inputs", "empty.txt", "--inputs", "bad.jsonl"], "the only file"),
        (["app.py:run", "--generate", "8,4"], "`generate` would do nothing"),
        (["app.py:run", "--shape", "n=4"], "no model has such"),
        (["app.py:run", "--set", "runtime=benchmark_app"], "cannot run a function"),
        (["app.py:run", "--set", "options.a=1"], "`options` would do nothing"),
        (["builtin:squeezenet"], "does not say which runtime"),
    ],
)
def test_a_wrong_entry_is_refused(cli, arguments, words):
    app(UPPER), write("bad.jsonl", '1\n\n{"a": }'), write("empty.txt", "\n \n")
    sides = ["--ref", "thing==1", "--target", "thing==2"]
    code, _, err = cli(*sides, "--dry-run", "--models", *arguments)
    assert (code, words in " ".join(err.split())) == (2, True), err


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_slower_model_is_named_with_its_node_and_can_be_cut(cli, runtime):
    result = two_models(runtime, "model")
    (model,) = result.models
    parts = {part["name"]: part for part in model["parts"]}
    guilty = [name for name, part in parts.items() if part["verdict"] == "regressed"]
    assert (result.exit_code, guilty, parts["second"]["calls"]) == (1, ["second"], 2)
    assert list(parts) == ["first", "second", "outside the models"]
    node = model["nodes"][0]
    assert (node["phase"], node["verdict"], "pool" in node["sources"]) == (
        "second",
        "regressed",
        True,
    )
    assert "slower in second" in str(result)
    assert cli("repro", "run", "run", "-o", "why")[0] == 0
    assert "pool" in Path("why/repro.json").read_text()


def test_a_slowdown_outside_the_models_says_so(cli):
    result = two_models("onnxruntime", "outside")
    (model,) = result.models
    assert (result.exit_code, model["parts"][-1]["verdict"]) == (1, "regressed")
    assert ("slower outside the models" in str(result), "slower in" in str(result)) == (True, False)
    assert "repro" not in model["next"]


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_settings_reach_the_models_and_timed_calls_are_not_hooked(runtime):
    check = {
        "onnxruntime": """
own = ort.SessionOptions()
own.intra_op_num_threads, own.enable_mem_pattern = 2, False
model = ort.InferenceSession("m.onnx", own)
got = model.get_session_options()
assert (got.intra_op_num_threads, got.enable_cpu_mem_arena, got.enable_mem_pattern) == (1, 0, 0)
call = model.run
""",
        "openvino": """
own = {ov.properties.inference_num_threads: 2, "PERFORMANCE_HINT": "THROUGHPUT"}
model = ov.compile_model("m.onnx", "CPU", own)
got = [model.get_property(n) for n in ("INFERENCE_NUM_THREADS", "ENABLE_CPU_PINNING")]
assert (got, "THROUGHPUT" in str(model.get_property("PERFORMANCE_HINT"))) == ([1, False], True)
call = model.create_infer_request().infer
""",
    }[runtime]
    layers("m.onnx")
    body = LOADERS[runtime] + check + "def run(text): return str(hasattr(call, '__wrapped__'))"
    option = {"onnxruntime": "enable_cpu_mem_arena", "openvino": "ENABLE_CPU_PINNING"}[runtime]
    score = app(
        "def hooked(requests, outputs, _): return {'hooked': outputs.count('True')}", "s.py"
    )
    options = {"overrides": ["threads=1", f"options.{option}=false"], "score": f"{score}:hooked"}
    result = result_of(body, runtime=runtime, **options, **QUICK)
    assert (result.exit_code, result.builds["ref"]["effective"]["threads"]) == (0, "1")
    assert result.models[0]["outputs"]["scores"]["hooked"]["ref"] == 0


def test_settings_that_reach_no_model_do_not_pass():
    target = side(runtime="onnxruntime", options={"graph_optimization_level": "basic"})
    function = app("import onnxruntime\n" + UPPER) + ":run"
    result = compare.run(side(runtime="onnxruntime"), target, function, inputs=sentences())
    assert (result.exit_code, "loaded no onnxruntime model" in str(result)) == (3, True)


def test_any_package_is_a_build_and_must_be_imported():
    sides = [wheel(v, {"thing.py": f"SUFFIX = '{v}'"}, version=v) for v in ("1.0", "2.0")]
    app(UPPER + "\ndef lazily(text):\n    import thing\n    return text + thing.SUFFIX")
    models = ["app.py:run", "app.py:lazily"]
    result = compare.run(*sides, models, inputs=sentences(), **QUICK)
    used, unused = result.models
    assert (used["name"], used["outputs"]["verdict"]) == ("lazily", "differ")
    assert "did not import thing" in unused["error"]["message"]

    write("thing.py", "SUFFIX = 'a local file in place of the package'")
    assert compare.run(*sides, models[1], inputs=sentences(), **QUICK).exit_code == 3


@pytest.mark.pure
def test_local_imports_follow_packages_and_leave_out_the_rest():
    write("top.py", ""), write("unused.py", ""), write("pkg/__init__.py", "")
    write(
        "pkg/main.py", "import os, top\nfrom . import near\ndef f():\n  from .deep.inner import g"
    )
    write("pkg/near.py", "from pkg import main, far"), write("pkg/far.py", "def (")
    write("pkg/deep/inner.py", "")
    found = local_imports(str(Path("pkg/main.py").absolute()))
    assert found == ["../top.py", "__init__.py", "deep/inner.py", "far.py", "near.py"]


@pytest.mark.parametrize("file", ["near.py", "elsewhere/far.py"])
def test_resume_measures_again_after_a_change_to_an_imported_file(file):
    write("near.py", "A = ''"), write("elsewhere/far.py", "A = ''")
    body = """
        import sys, near
        sys.path.append("elsewhere")
        far = __import__("far")
        def run(text): return text + (near.A + far.A if FAULT else "")
    """
    assert result_of(body, **QUICK).exit_code == 0
    write(file, "A = 'changed'")
    assert result_of(body, resume=True, **QUICK).exit_code == 1


def test_only_changed_does_not_skip_copies_that_may_read_other_files():
    for folder, text in (("a", "one"), ("b", "two")):
        app(
            "def run(): return open(os.path.dirname(__file__) + '/data').read()", f"{folder}/app.py"
        )
        write(f"{folder}/data", text)
    sides = (side(models_dir=folder, models=["app.py:run"]) for folder in "ab")
    assert compare.run(*sides, only_changed=True, **QUICK).exit_code == 1


@pytest.mark.slow
def test_a_stored_side_has_its_parts_nodes_and_outputs():
    layers("first.onnx"), layers("second.onnx"), layers("slow/second.onnx", pooling=129)
    function = app(LOADERS["onnxruntime"] + TWO_MODELS) + ":run"
    ref, target = (side(each, "onnxruntime", threads=1) for each in (None, "model"))
    compare.benchmark(ref, function, inputs=sentences(), output_dir="stored")
    (model,) = compare.run("stored", target, **SPEED).models
    assert (model["verdict"], model["outputs"]["matching"]) == ("regressed", len(SENTENCES))
    assert (model["nodes"][0]["phase"], "pool" in model["nodes"][0]["sources"]) == ("second", True)

    shutil.copy("slow/second.onnx", "first.onnx")
    assert "first.onnx has changed" in compare.run("stored", target).models[0]["error"]["message"]
