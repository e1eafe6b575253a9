"""No secret reaches a file, a file's name or the terminal, and each still reaches the build."""

import json
import logging
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from helpers import (
    ROOT,
    app_log,
    blank_models,
    dense_model,
    fake,
    fake_wheel,
    files_below,
    planted,
    write,
)

import compare
from compare import redaction
from compare.config import secrets

MARKER = "s3cr3t"
ECHO = "import os, sys; print(os.environ, *os.environ.values(), sys.argv, file=sys.stderr)\n"
QUICK = ["--max-pairs", "1", "--nodes", "none", "-v"]


def secret(place):
    return f"{MARKER}-in-{place}"


@pytest.fixture
def leaks(cli, tmp_path_factory, monkeypatch):
    """Runs a command, and then looks for the marker in all that it printed or wrote."""
    cache = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("COMPARE_PERF_CACHE", str(cache))
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")

    def run(*arguments, exits=(0,)):
        before = files_below()
        code, out, error = cli(*arguments)
        assert code in exits, out + error
        written = {p: data for p, data in files_below().items() if data != before.get(p)}
        written |= {p: data for p, data in files_below(cache).items() if "numpy" not in str(p)}
        for path in [path for path in written if path.suffix == ".tgz"]:
            with tarfile.open(path) as archive:
                members = filter(None, map(archive.extractfile, archive))
                written[path] = b"".join(member.read() for member in members)
        texts = {
            f"name of {path}": str(path).encode() for path in written if ".pyc" not in str(path)
        }
        texts |= {p: data for p, data in written.items() if p.suffix != ".pyc"}
        texts |= {"stdout": out.encode(), "stderr": error.encode()}
        found = {
            str(place): data[max(0, at - 60) : at + 40]
            for place, data in texts.items()
            if (at := data.lower().find(MARKER.encode())) >= 0
        }
        assert found == {}
        return out + error

    return run


@pytest.fixture
def places(server, monkeypatch):
    """A config for the real runtime, with a secret of its own in every place that can hold one."""
    names = ["name", "revision", "folder", "option", "query", "tag", "shell", "model", "base"]
    for name in names:
        monkeypatch.setenv(name.upper(), secret(name))
    monkeypatch.setenv("INHERITED_TOKEN", secret("our-environment"))
    dense_model("m.onnx")
    dense_model(f"{secret('folder')}/local.onnx")
    dense_model(f"{secret('base')}/listed.onnx")
    write(f"{secret('base')}/list.txt", "listed.onnx")
    write("exports.sh", f"export FROM_A_FILE={secret('a-sourced-file')}")
    write("echo/sitecustomize.py", ECHO + (ROOT / "tests/planted/sitecustomize.py").read_text())
    write("echo/by_content.py", (ROOT / "tests/planted/by_content.py").read_text())
    signed = server.replace("://", f"://me:{secret('password')}@")

    def config(side, plant):
        env = {
            name: secret(f"{side}-{name}")
            for name in ("GITHUB_PAT", "WANDB_APIKEY", "INNOCENT", "OMP_LICENSE")
        }
        env |= {
            "AUTHORIZATION": f"Bearer {secret(side)}",
            "ALL_PROXY_OF_OURS": f"http://user:{secret(f'{side}-proxy')}@proxy",
            "WEBHOOK": f"https://hooks.example.com/services/{secret(f'{side}-hook')}",
            "PEM": f"-----BEGIN-----\n{secret('line')}\n-----END-----",
            "QUOTED": f'it\'s "{secret("quotes")}"\\',
            "PASSED_ON": "${QUERY}",
            "PYTHONPATH": str(Path("echo").absolute()),
        }
        keys = planted(plant)
        return keys | {
            "name": side + "-${NAME}",
            "revision": "${REVISION}",
            "env": keys["env"] | env,
            "options": {"logid": "${OPTION}"},
            "extra_cmd": f"source exports.sh; export LITERAL={secret(side + '-cmd')}; echo $SHELL",
            "health_cmd": f"true -H 'Authorization: Bearer {secret('header')}'",
            "trace": {"env": {"TRACE": secret("trace")}},
            "models": [
                {
                    "path": f"{signed}/m.onnx?X-Amz-Signature={secret('signature')}",
                    "name": "signed",
                },
                {"path": server + "/m.onnx?token=${QUERY}", "name": "${MODEL}", "tags": "${TAG}"},
                {"path": "${FOLDER}/local.onnx", "options": {"logid": "${OPTION}"}},
                "${BASE}/list.txt",
                {"path": f"{signed}/skipped.onnx?{secret('skipped')}", "requires": "riscv64"},
            ],
        }

    return write("a.yaml", config("a", {})), write("b.yaml", config("b", {"wrong_from": 1}))


def test_a_comparison_and_all_that_reads_it(leaks, places):
    sides = [
        "--ref",
        places[0],
        "--target",
        places[1],
        "--set",
        f"target.env.GIVEN={secret('set')}",
    ]
    leaks(*sides, "--dry-run")
    options = [*QUICK, "--gate", "outputs", "-o", "out", "--resume", "--capture-tarball", "all.tgz"]
    said = leaks(*sides, *options, exits=[1])
    assert all(words in said for words in ("a-${NAME}", "${MODEL}", "env.INNOCENT (hidden)"))
    assert "(hidden)" in next(Path("out/logs").glob("start.ref*")).read_text()
    assert "[1/" not in leaks(*sides, *options, exits=[1])
    leaks("report", "out", "-o", "again", exits=[1])
    leaks("history", "out", "again", "-o", "trend")
    assert "shows it" in leaks("repro", "out", "local", "-o", "why", "--max-time", "3", "-v")


@pytest.mark.slow
def test_a_stored_side_and_lanes(leaks, places):
    only = [*QUICK, "-f", "local"]
    leaks("measure", places[0], *only, "-o", "stored", "--jobs", min(2, os.cpu_count()))
    assert "${FOLDER}/local.onnx" in next(Path("stored/samples").iterdir()).read_text()
    build = write("plain.yaml", {"runtime": "onnxruntime", "threads": 1})
    leaks("--ref", "stored", "--target", build, *QUICK, "--gate", "outputs", "-o", "out")
    assert compare.load("out").models[0]["outputs"]["verdict"] == "match"


@pytest.mark.slow
def test_selftest(leaks, places):
    leaks("selftest", places[0], "-t", "0", "--max-pairs", "1", "-v", exits=[0, 3])


def test_a_sweep_of_tokens(leaks):
    config, values = write("a.yaml", fake()), f"{secret('one')},{secret('two')}"
    command = ["--ref", config, "--sweep", f"env.HF_TOKEN={values}", "--models", *blank_models("m")]
    leaks(*command, "--dry-run")
    leaks(*command, *QUICK, "--gate", "outputs", "-o", "out")
    targets = json.loads(Path("out/overview.json").read_text())["targets"]
    assert [each["name"] for each in targets] == [f"env.HF_TOKEN=(hidden) #{n}" for n in (1, 2)]
    assert len({each["folder"] for each in targets}) == 2


def test_a_tool_that_echoes_and_fails(leaks, monkeypatch):
    monkeypatch.setenv("KEY", secret("variable"))
    script = write("tool.py", ECHO + "sys.exit(1)")
    ref, target = (
        {
            "runtime": "command",
            "command": f"{sys.executable} {script} --api-key={secret(side)} ${{KEY}}",
            "extra_options": ["--password", secret("extra")],
            "metrics": {"latency": {"pattern": r"(\d+) ms"}},
            "env": {"ANY": secret("env")},
        }
        for side in ("a", "b")
    )
    sides = ["--ref", write("a.yaml", ref), "--target", write("b.yaml", target)]
    assert "${KEY}" in leaks(*sides, "--models", *blank_models("m"), *QUICK, exits=[3])


@pytest.mark.slow
def test_bisect_on_a_private_index(leaks, server):
    for version in ("1.0", "2.0", "3.0"):
        fake_wheel("simple/onnxruntime", version, "\n_fault('raise')" * (version == "3.0"))
    links = server.replace("://", f"://me:{secret('index')}@") + "/simple/onnxruntime/"
    ends = [
        write(
            f"{v}.yaml",
            {"runtime": "onnxruntime", "packages": [f"-f {links}", f"onnxruntime=={v}"]},
        )
        for v in ("1.0", "3.0")
    ]
    options = [
        "--set",
        f"env.X={secret('set')}",
        "--models",
        *blank_models("m"),
        "--max-pairs",
        "1",
    ]
    said = leaks("bisect", "--ref", ends[0], "--target", ends[1], *options, "-o", "out", "-v")
    assert "first bad  3.0" in said


def test_imported_logs(leaks):
    write("logs/ref_m.log", app_log(2))
    error = f"[ ERROR ] cannot get https://me:{secret('log')}@host/m.onnx?key={secret('query')}"
    write("logs/targ_m.log", app_log(2).split("[ INFO ] Count")[0] + error)
    assert "https://host/m.onnx" in leaks("import", "logs", "-o", "out", exits=[1])


LONG = secret("a-long-token") * 20
WRONG = [
    {"threads": "${LONG}"},
    {"cpus": "${LONG}"},
    {"runtime": "${LONG}"},
    {"python": "/${LONG}"},
    {"bin_folder": "./${LONG}/"},
    {"packages": ["${LONG}.whl"]},
    {"extends": "${LONG}"},
    {"env": [f"NAME={secret('list')}"]},
    {"extra_cmd": f"set -x; export NAME={secret('cmd')}; false"},
    {"options": {"graph_optimization_level": "${LONG}"}},
    {"models": [{"path": "m.onnx", "shapes": {"a": "${LONG}"}}]},
    {"models": [{"path": "m.onnx", "generate": "${LONG}"}]},
    {"models": [f"ftp://me:{secret('a/b')}@host/m.onnx"]},
    {"models": [f"SERVER/gone.onnx?signature={secret('query')}"]},
    f"env: {{A: {secret('first')}, A: {secret('second')}}}",
]


@pytest.mark.parametrize("keys", WRONG, ids=lambda keys: str(keys)[:30])
def test_errors_about_a_config(keys, leaks, monkeypatch, server):
    monkeypatch.setenv("LONG", LONG[:200])
    whole = {"runtime": "onnxruntime", "models": [dense_model("m.onnx")]}
    text = keys if isinstance(keys, str) else json.dumps(whole | keys).replace("SERVER", server)
    leaks("--ref", write("a.yaml", text), "--target", "a.yaml", exits=[2])


@pytest.mark.parametrize(
    "arguments",
    [
        ["--set", f"evn.A_TOKEN={secret('set')}"],
        ["--set", f"env=A={secret('set')}"],
        ["--sweep", f"ref.env.A={secret('sweep')},b"],
        ["--scheduler", f"nothing://me:{secret('scheduler')}@host"],
        ["--no-such-option", f"https://me:{secret('usage')}@host"],
    ],
)
def test_errors_about_options(arguments, leaks):
    config = write("a.yaml", fake(models=blank_models("m")))
    leaks("--ref", config, "--target", config, *arguments, exits=[2])


def test_the_python_api_masks_its_errors_and_its_log(caplog, server):
    with caplog.at_level(logging.DEBUG, "compare"), pytest.raises(compare.Error) as raised:
        build = fake(extra_cmd=f"export A={secret('cmd')}; echo $A; false")
        compare.run(build, build, blank_models("m"))
    assert ("(hidden)" in caplog.text, "(hidden)" in str(raised.value)) == (True, True)
    assert MARKER not in caplog.text + str(raised.value)


def test_a_run_that_was_stored_with_its_secrets_is_reported_without_them(leaks):
    compare.run(fake(), fake(), blank_models("m"), gate="outputs", output_dir="old")
    run = json.loads(Path("old/run.json").read_text())
    config = run["builds"]["target"]["config"]
    del config["hidden"]
    config["env"] = {"HTTPS_PROXY": f"http://user:{secret('old')}@proxy"}
    write("old/run.json", run | {"format": 2})
    assert "http://proxy" in leaks("report", "old")
    leaks("report", "old", "-o", "new")


@pytest.mark.slow
def test_repro_finds_what_was_not_stored(cli, monkeypatch):
    monkeypatch.setenv("LOG_NAME", "a-name-for-the-log")
    keys = {"options": {"logid": "${LOG_NAME}"}}
    ref = write("a.yaml", planted({}) | keys)
    target = write("b.yaml", planted({"wrong_from": 1}) | keys)
    cli(
        "--ref",
        ref,
        "--target",
        target,
        "--models",
        dense_model("m.onnx"),
        "--gate",
        "outputs",
        "-o",
        "out",
    )
    target.unlink()
    code, _, error = cli("repro", "out", "m", "-o", "why", "--max-time", "2")
    assert (code, "--set target.env.PLANT=VALUE" in error) == (3, True)
    given = ["--set", 'target.env.PLANT={"wrong_from": 1}', "--max-time", "2"]
    assert cli("repro", "out", "m", "-o", "why", *given)[0] == 0
    script = [sys.executable, "why/repro.py"]
    assert "REF_PLANT" in subprocess.run(script, capture_output=True, text=True).stderr
    env = os.environ | {"REF_PLANT": "{}", "TARGET_PLANT": '{"wrong_from": 1}'}
    assert "DIFFERS" in subprocess.check_output(script, env=env, text=True)
    monkeypatch.delenv("LOG_NAME")
    code, _, error = cli("repro", "out", "m", "-o", "other", *given)
    assert (code, "${LOG_NAME} is not set" in error) == (2, True)


@pytest.mark.parametrize(
    ("name", "value", "shown"),
    [
        ("MAX_TOKENS", "999", "999"),
        ("DB_PASSWORD", "123456", "(hidden)"),
        ("CARD", "4111111111111111", "(hidden)"),
        ("ONEDNN_MAX_CPU_ISA", "AVX2", "AVX2"),
        ("OMP_OTHER", "abcdef", "(hidden)"),
        ("CACHE", "/tmp/some/where", "/tmp/some/where"),
        ("AWS", "/b64+Looks/LikeAPath", "(hidden)"),
        ("HTTPS_PROXY", "http://user:pa/ss@proxy:80", "http://proxy:80"),
        ("SERVICE", "https://host?key=abc", "https://host"),
        ("HEADER", "Bearer ${TOKEN}", "Bearer ${TOKEN}"),
        ("MIXED", "password=abc;host=${HOST}", "(hidden)"),
        ("LIBS", "${ROOT}/lib", "${ROOT}/lib"),
    ],
)
def test_a_variable_is_shown_only_if_it_is_plainly_a_setting(name, value, shown):
    assert secrets.shown(f"env.{name}", value) == shown


@pytest.mark.parametrize(
    "text",
    [
        "export PATH=/usr/bin:$PATH OMP_NUM_THREADS=2 ONEDNN_MAX_CPU_ISA=AVX2 T=$(date)",
        "bench --tokens 128 -u 3 --infer_precision=f32 hf://org/repo@main/m.onnx",
        "curl -H 'Authorization: Bearer $TOKEN' http://host:8080/a@b",
    ],
)
def test_a_command_without_secrets_is_shown_as_it_is(text):
    assert secrets.shown("extra_cmd", text) == text


def test_masking_leaves_other_words_alone_and_ends_with_its_scope():
    with redaction.scope():
        redaction.register("main", "${BRANCH}")
        once = redaction.masked("main remains")
        assert once == redaction.masked(once) == "${BRANCH} remains"
    assert redaction.masked("main") == "main"
