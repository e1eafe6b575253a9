import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from helpers import COMMAND, dense_model, fake, to_ir, write

import compare
from compare import Error
from compare.builtin import catalog
from compare.config.model_options import model_options
from compare.models import finding
from compare.models.fetch import Fetcher
from compare.records.options import Options
from compare.workflows.run.fetching import with_files
from compare.workflows.run.plan import make_plan
from compare.workflows.run.request import make_request

OPENVINO = {"runtime": "openvino"}


def jobs(*models, ref=OPENVINO, target=OPENVINO, **request):
    plan = make_plan(make_request({"ref": ref, "target": target}, models=models, **request))
    return with_files(plan, plan.jobs)


def names(*models, **request):
    return [job.name for job in jobs(*models, **request)]


def test_folders_and_globs_give_only_models():
    for name in ("zoo/a.onnx", "zoo/deep/B.ONNX", "zoo/c.bin", "zoo/notes.xml", "zoo/d.ort"):
        write(name, "<notes/>")
    write("zoo/c.xml", '<net name="c">')
    assert names("zoo") == ["a", "c", "B"]
    assert names("zoo", target={"runtime": "onnxruntime"}) == ["a", "B"]
    assert names("zoo/**/*.onnx", "zoo/c.*", "./zoo/a.onnx") == ["a", "c"]


def test_a_text_list_as_people_keep_them():
    for name in ("lists/FP32/net.xml", "FP16/net.xml", "lists/my models/né.onnx", "lists/x.onnx"):
        write(name, "")
    text = (
        "# nightly\r\n\r\nFP32\\net.xml  accuracy/net.yml\r\n  FP16/net.xml # half\r\n"
        'my models/né.onnx\tné.yml\r\n"x.onnx",x.yml\r\nx.onnx\r\n'
    )
    Path("lists/all.txt").write_bytes(text.encode("utf-16"))
    assert names("lists/all.txt") == ["FP32/net", "FP16/net", "né", "x"]


def test_an_empty_list_is_named_and_does_not_fall_back_on_the_configs():
    write("all.txt", "# none yet\n")
    with pytest.raises(Error, match=r"all\.txt: lists no model"):
        names("all.txt", ref=OPENVINO | {"models": ["builtin:squeezenet"]})


def test_an_id_depends_only_on_the_entry_as_written(tmp_path, monkeypatch):
    write("one/zoo/m.onnx", "old")
    monkeypatch.chdir(tmp_path / "one")
    before = jobs("zoo/m.onnx")[0].id
    shutil.copytree(tmp_path / "one", tmp_path / "two")
    monkeypatch.chdir(tmp_path / "two")
    write("zoo/m.onnx", "new")
    write("zoo/other/m.onnx", "")
    assert before == "m-8f4b4a44"
    assert [job.id == before for job in jobs("zoo")] == [True, False]


def test_an_id_is_a_safe_file_name():
    job = jobs({"path": str(write("m.onnx", "")), "name": "../a b/\x1b" + "x" * 300})[0]
    assert job.id[:-9] == "a_b_" + "x" * 56


def test_each_side_finds_its_own_file(tmp_path):
    write("old/m.xml", "")
    write("new/m.xml", "")
    ref, target = (OPENVINO | {"models_dir": folder} for folder in ("old", "new"))
    (job,) = jobs("m.xml", ref=ref, target=target)
    assert job.models["ref"].path == str(tmp_path / "old/m.xml")
    assert job.models["target"].path == str(tmp_path / "new/m.xml")


def test_the_name_filter():
    for name in ("int8/bert.onnx", "resnet.onnx", "vgg.onnx"):
        write(name, "")
    assert names(".", name_filter="INT8,vgg") == ["bert", "vgg"]
    with pytest.raises(Error, match="leave none of the 3 models"):
        names(".", name_filter="gpt")


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("resnt.onnx", "did you mean 'resnet.onnx'?"),
        ("builtin:resnet", "did you mean 'resnet50'?"),
        ("*.xml", "no .onnx"),
        ("hf://org/repo", "names no file"),
        ("s3://bucket/m.onnx", "cannot fetch"),
        ("gone.txt", "No such file"),
        ({"path": "resnet.onnx", "shapes": {"bach": 2}}, "did you mean 'batch'?"),
        ({"path": "resnet.onnx", "shapes": {"x": [2, 3]}}, "does not fit the input 'x'"),
        ({"path": "resnet.onnx", "inputs": {"z": {"value": 1}}}, "no input 'z'"),
        ({"path": "resnet.onnx", "inputs": "resnet.onnx"}, "not a .npz"),
    ],
)
def test_a_wrong_entry_is_refused_before_measuring(model, words):
    dense_model("resnet.onnx", shape=("batch", 64))
    with pytest.raises(Error) as raised:
        jobs(model)
    assert words in str(raised.value)


def test_a_url_brings_its_weights_and_follows_them(server):
    dense_model("m.onnx", save_as_external_data=True, location="any name.data")
    to_ir("m.onnx", "ir.xml")
    for model, weights in (("m.onnx", "any name.data"), ("ir.xml", "ir.bin")):
        local = Path(Fetcher().local_file(f"{server}/{model}"))
        assert local.with_name(weights).read_bytes() == Path(weights).read_bytes()
        Path(weights).write_bytes(b"replaced")
        assert Fetcher().local_file(f"{server}/{model}") == str(local)
        assert local.with_name(weights).read_bytes() == b"replaced"
    with pytest.raises(Error, match=r"cannot download .*404"):
        Fetcher().local_file(f"{server}/gone.onnx")


def test_a_password_in_a_models_address_is_in_no_message_or_file_of_the_run(server, cli):
    dense_model("m.onnx")
    address = server.replace("://", "://me:s3cret@")
    models = [
        f"{address}/m.onnx",
        f"{address.replace('127.0.0.1', 'localhost')}/m.onnx",  # only its host tells it apart
        {"path": f"{address}/skipped.onnx", "requires": ["riscv64"]},
    ]
    build = write("a.yaml", {"runtime": "onnxruntime", "models": models})
    _, out, error = cli("--ref", build, "--target", build, "--max-pairs", "1", "-o", "run", "-v")
    files = [path.read_bytes() for path in Path("run").rglob("*") if path.is_file()]
    assert len(list(Path("run/samples").iterdir())) == 3
    assert b"s3cret" not in b"".join([out.encode(), error.encode(), *files])


def test_models_dir_may_be_a_url(server):
    dense_model("served/my model.onnx")
    build = OPENVINO | {"models_dir": f"{server}/served/"}
    (job,) = jobs("my model.onnx", ref=build, target=build)
    assert Path(job.models["ref"].path).read_bytes() == Path("served/my model.onnx").read_bytes()


@pytest.mark.parametrize("name", ["squeezenet", "shufflenet"])
def test_a_builtin_gives_finite_varied_outputs(name, tmp_path, monkeypatch):
    import onnxruntime

    path = catalog.network(name)
    session = onnxruntime.InferenceSession(path)
    (spec,), rng = session.get_inputs(), np.random.default_rng(0)
    a, b = (session.run(None, {spec.name: rng.standard_normal(spec.shape, "f")})[0] for _ in "ab")
    assert 0.005 < a.max() < 0.9
    assert np.linalg.norm(a - b) / np.linalg.norm(a) > 1e-3
    monkeypatch.setenv("COMPARE_PERF_CACHE", str(tmp_path))
    assert catalog.network(name).read_bytes() == path.read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("name", [b"caf\xe9.onnx", b"caf\xe9/m.onnx"])
@pytest.mark.parametrize("source", ["zoo", "the file"])
def test_a_file_name_that_is_not_utf8_is_measured_like_any_other(name, source, cli):
    path = dense_model(os.fsdecode(b"zoo/" + name))
    build = write("a.yaml", {"runtime": "onnxruntime"})
    command = ["--ref", build, "--target", build, "--models", "zoo" if source == "zoo" else path]
    command += ["--max-pairs", "1", "--gate", "outputs", "--nodes", "all", "--resume"]
    runs = [subprocess.run([*COMMAND, *command, "-o", b"r\xe9"], capture_output=True) for _ in "12"]
    assert [(run.returncode, b"[1/1]" in run.stderr) for run in runs] == [(0, True), (0, False)]
    assert compare.load(os.fsdecode(b"r\xe9")).models[0]["outputs"]["verdict"] == "match"


@pytest.mark.parametrize("options", [{}, {"shard": "1/2"}, {"name_filter": "m"}])
def test_a_long_list_with_a_missing_file_is_refused_before_it_is_planned(options, monkeypatch):
    monkeypatch.setattr(finding, "find", lambda *_: pytest.fail("the whole list was planned"))
    write("list.txt", "\n".join(f"m{number}.onnx" for number in range(2000)))
    with pytest.raises(Error, match=r"list.txt, line \d: m\d: .* does not exist"):
        compare.run(OPENVINO, OPENVINO, "list.txt", **options)


def test_a_huge_npy_is_refused_by_a_dry_run(cli):
    np.lib.format.open_memmap("huge.npy", "w+", np.float32, (2**29 // 64 + 1, 64))
    build, model = write("a.yaml", OPENVINO), dense_model("m.onnx", shape=("rows", 64))
    options = ["--models", model, "--inputs", "huge.npy", "--dry-run"]
    code, _, error = cli("--ref", build, "--target", build, *options)
    assert (code, "huge.npy: is over the limit" in error) == (2, True)


@pytest.mark.pure
@pytest.mark.parametrize(
    ("given", "rows"),
    [
        (["b=1", "b=8", "b=1"], ["b1", "b8"]),
        (["b=1,b=8"], ["b1", "b8"]),
        (["b=1", "n=16"], ["b1 n16"]),
        (["b=1,n=16", "n=128,b=8"], ["b1 n16", "b8 n128"]),
        (["b=1,n=16", "b=8"], ["b1 n16", "b8 n16"]),
        (["b=1", "n=16", "b=8", "n=32"], ["b1 n16", "b1 n32", "b8 n16", "b8 n32"]),
    ],
)
def test_the_sizes_of_one_shape_option_stay_together(given, rows):
    found = model_options(Options(shape=tuple(given)))["shapes"]
    assert [" ".join(f"{k}{v}" for k, v in sorted(row.items())) for row in found] == rows


def test_a_repeated_shape_gives_a_row_each_to_the_models_that_have_it():
    models = [dense_model("open.onnx", shape=("batch", 64)), dense_model("fixed.onnx")]
    build = {"runtime": "onnxruntime"}
    result = compare.run(build, build, models, shape=["batch=1", "batch=2"], gate="outputs")
    assert result.exit_code == 0
    assert sorted(model["inputs"][0]["shape"][0] for model in result.models) == [1, 2, 8]


ZOO = {
    "zoo/squeezenet1.1/onnx/FP32/1/dldt/squeezenet1.1.xml": "squeezenet1.1/onnx/FP32",
    "zoo/squeezenet1.1/onnx/FP16/8/dldt/squeezenet1.1.xml": "squeezenet1.1/onnx/FP16/b8",
    "zoo/minilm/tf/FP16/INT8/1/dldt/optimized/minilm.xml": "minilm/tf/FP16/INT8/optimized",
    "public/yolo-v3/FP16-INT8/yolo-v3.xml": "yolo-v3/FP16-INT8",
    "bert/pytorch/ov/FP16/openvino_model.xml": "bert/pytorch/FP16",
}


@pytest.mark.pure
def test_a_zoos_model_has_one_name_whatever_else_is_listed():
    for path in ZOO:
        write(path, "")
    assert names(*ZOO) == [names(path)[0] for path in ZOO] == list(ZOO.values())


@pytest.mark.pure
def test_a_hubs_plain_file_is_named_by_its_repository():
    files = ("repo/onnx/model.onnx", "repo@v2/onnx/model_int8.onnx", "repo/resnet50.onnx")
    models = [f"hf://org/{each}" for each in files]
    plan = make_plan(make_request({"ref": OPENVINO, "target": OPENVINO}, models=models))
    assert [job.name for job in plan.jobs] == ["repo", "repo/model_int8", "resnet50"]


def test_the_end_of_a_path_still_accepts_that_model_and_no_other():
    models = [write(f"m/onnx/{each}/1/dldt/m.onnx", "x") for each in ("FP16", "FP32")]
    result = compare.run(fake(), fake({"m": {"ms": 50}}), models, gate="latency", nodes="none")

    def accepted(name):
        accept = write("known.yaml", [{"model": name, "metric": "latency"}])
        return [
            m["name"] for m in compare.load(result.folder, accept=accept).models if m["accepted"]
        ]

    assert accepted("FP32/1/dldt/m") == accepted("m/onnx/FP32") == ["m/onnx/FP32"]
    assert accepted("m") == []
