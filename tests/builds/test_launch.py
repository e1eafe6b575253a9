import ast
import socket
import sys
from pathlib import Path

import pytest
from helpers import ROOT, RUNTIMES, blank_models, dense_model, fake, write

import compare
from compare.builds.environments import environment_for
from compare.builds.launch import prepare
from compare.config.builds import read_config
from compare.records.jobs import Build


def test_a_package_that_will_not_install_is_refused(tmp_path):
    with pytest.raises(compare.Error, match="cannot install"):
        environment_for([str(write(tmp_path / "bad-1.0-py3-none-any.whl", "no zip"))], None, [])


def test_extra_cmd_runs_beside_its_config_and_leaves_its_variables(tmp_path, monkeypatch):
    write("sdk/setupvars.sh", "echo hello; export A='x\ny' B=script")
    monkeypatch.setenv("PYTHONPATH", "ours")
    keys = {"extra_cmd": "source setupvars.sh", "extra_cmd_dir": str(tmp_path / "sdk")}
    env = prepare(
        Build("openvino", "a", python=sys.executable, env={"B": "config"}, **keys), 60
    ).env
    assert (env["A"], env["B"], env.get("PYTHONPATH")) == ("x\ny", "config", None)
    assert (env["CI"], env["ORT_DISABLE_TELEMETRY"], env["OPENVINO_TELEMETRY_OPTOUT"]) == (
        "true",
        "1",
        "1",
    )
    with pytest.raises(compare.Error, match=r"(?s)status 1.*No such file"):
        prepare(Build("openvino", "a", extra_cmd="source gone.sh"), 60)


def test_a_bin_folder_that_changes_nothing_is_refused(tmp_path):
    build = {"runtime": "onnxruntime"}
    with pytest.raises(compare.Error, match="nothing was loaded from bin_folder"):
        compare.run(build, build | {"bin_folder": tmp_path}, dense_model("m.onnx"))
    assert not Path("reports").exists()


def test_two_configs_that_load_one_file_are_pointed_out():
    result = compare.run(fake(), fake(python=sys.executable), blank_models("m"), max_pairs=1)
    assert "both sides load the same file" in result.to_dict()["notes"][0]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"options": {"graph_optimisation_level": "basic"}}, "'graph_optimization_level'?"),
        ({"options": {"graph_optimization_level": "most"}}, "choose from"),
        ({"device": "CUDAA"}, "is no provider"),
        ({"precision": "bf16"}, "would do nothing"),
        ({"cpus": "8000"}, "no CPU 8000"),
        ({"runtime": "openvino", "options": {"NO_SUCH": 1}}, "refuses NO_SUCH"),
    ],
)
def test_a_wrong_setting_is_refused(keys, words):
    with pytest.raises(compare.Error) as raised:
        compare.run(fake(), {"runtime": "onnxruntime"} | keys, dense_model("m.onnx"))
    assert words in str(raised.value)


@pytest.mark.parametrize(
    ("runtime", "device"), [("onnxruntime", "Tensorrt"), ("openvino", "GPU.9")]
)
def test_a_missing_device_is_never_a_quiet_fall_back(runtime, device):
    build = {"runtime": runtime}
    result = compare.run(build, build | {"device": device}, dense_model("m.onnx"))
    assert (result.exit_code, result.models) == (1, [])
    assert device in result.builds["target"]["error"]


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_what_ran_is_read_back_and_differences_are_shown(runtime):
    build = {"runtime": runtime, "threads": 2}
    target = {"runtime": runtime, "cpus": "0"}
    result = compare.run(build, target, dense_model("m.onnx"), max_pairs=1, nodes="none")
    assert result.builds["target"]["effective"]["threads"] == "1"
    assert {"setting": "threads", "ref": "2", "target": "1"} in result.to_dict()["differences"]
    assert result.builds["ref"]["version"] == __import__(runtime).__version__


@pytest.mark.parametrize("path", sorted(ROOT.glob("compare/worker/*.py")), ids=lambda p: p.name)
def test_the_worker_is_python_3_9(path):
    tree = ast.parse(path.read_text(), feature_version=(3, 9))
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    assert not [node for node in imports if (node.module or "").startswith("compare")]
    assert " | None" not in path.read_text() or imports[0].module == "__future__"


@pytest.mark.parametrize(
    ("key", "words"),
    [
        ("session.intra_op.alow_spinning", "did you mean 'session.intra_op.allow_spinning'"),
        ("session.intra_op.allow_spin", "would do nothing"),
        ("intra_op.allow_spinning", "would do nothing"),
    ],
)
@pytest.mark.parametrize("is_the_models", [False, True])
def test_a_dotted_option_that_no_build_knows_is_refused(key, words, is_the_models):
    build, options = {"runtime": "onnxruntime"}, {"options": {key: 0}}
    model = {"path": dense_model("m.onnx"), **(options if is_the_models else {})}
    with pytest.raises(compare.Error, match=words):
        compare.run(build, build if is_the_models else build | options, model)


def test_dotted_options_that_the_build_reads_are_taken():
    keys = ["session.intra_op.allow_spinning", "session.disable_prepacking", "ep.cuda.use_tf32"]
    build = {"runtime": "onnxruntime", "options": dict.fromkeys(keys, 0)}
    assert compare.run(build, build, dense_model("m.onnx"), gate="outputs", max_pairs=1).models


def test_a_failed_install_shows_no_password_and_explains_private_indexes(cli, monkeypatch):
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    with socket.create_server(("127.0.0.1", 0)) as closed:
        index = f"--index-url http://me:s3cr@et@127.0.0.1:{closed.getsockname()[1]}/simple"
    config = write("a.yaml", {"runtime": "onnxruntime", "packages": [index, "thing==1.0"]})
    command = ["--ref", config, "--target", config, "--models", *blank_models("m"), "-v"]
    code, out, error = cli(*command)
    assert (code, "ignores pip.conf" in error) == (2, True)
    assert "s3cr" not in out + error + cli(*command, "--dry-run")[1]


def test_a_null_in_env_undoes_an_export():
    keys = {"runtime": "openvino", "extra_cmd": "export A=1 B=1", "env": {"A": None}}
    env = prepare(read_config(keys, "ref", [], "latency").build, 60).env
    assert ("A" in env, env["B"]) == (False, "1")
