"""Models on the hub, from a local server that speaks its protocol to the real client."""

import hashlib
import http.server
import os
import subprocess
import threading
from pathlib import Path
from urllib.parse import unquote

import pytest
from helpers import COMMAND, dense_model, write

import compare
from compare.builtin import catalog
from compare.models.graphs import weight_files


@pytest.fixture
def hub():
    """Serves `files`, keyed as ORG/REPO/REVISION/PATH. The repository org/gated is gated."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            body = server.files.get(unquote(self.path).replace("/resolve", "")[1:])
            is_gated = self.path.startswith("/org/gated/")
            self.send_response(401 if is_gated else 404 if body is None else 200)
            if is_gated:
                self.send_header("X-Error-Code", "GatedRepo")
            blob = b"blob %d\0" % len(body := body or b"") + body
            self.send_header("ETag", f'"{hashlib.sha1(blob).hexdigest()}"')
            self.send_header("X-Repo-Commit", "0" * 40)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    def run(*words, **env):
        env = os.environ | {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}"} | env
        env |= {"COMPARE_PERF_CACHE": str(Path("cache").absolute()), "HF_HUB_ETAG_TIMEOUT": "10"}
        build = write("a.yaml", {"runtime": "onnxruntime"})
        command = [*COMMAND, "--ref", build, "--target", build, "--gate", "outputs", *words]
        return subprocess.run(command, env=env, capture_output=True, text=True)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.run = {}, run
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_decoders_repository_runs_and_runs_again_offline(hub):
    folder = catalog.decoder().parent
    hub.files["org/llm-0.5B/main/onnx/model.onnx"] = (folder / "model.onnx").read_bytes()
    hub.files["org/llm-0.5B/main/config.json"] = (folder / "config.json").read_bytes()
    words = ["--models", "hf://org/llm-0.5B", "--generate", "8,4"]
    done = hub.run(*words, "-o", "online")
    assert (done.returncode, compare.load("online").models[0]["name"]) == (0, "llm-0.5B")
    done = hub.run(*words, HF_HUB_OFFLINE="1")
    assert (done.returncode, "earlier run" in done.stderr) == (0, True), done.stderr


def test_a_pull_requests_revision_is_fetched_and_a_gate_names_the_token(hub):
    hub.files["org/net/refs/pr/3/onnx/m.onnx"] = Path(dense_model("m.onnx")).read_bytes()
    assert hub.run("--models", "hf://org/net@refs/pr/3/onnx/m.onnx").returncode == 0
    gated = hub.run("--models", "hf://org/gated/m.onnx")
    assert (gated.returncode, "HF_TOKEN" in gated.stderr) == (2, True)


@pytest.mark.pure
def test_a_split_ggufs_other_parts_are_its_weights():
    first = write("m-00001-of-00003.gguf", "")
    assert weight_files(str(first)) == ["m-00002-of-00003.gguf", "m-00003-of-00003.gguf"]


def test_a_model_that_was_never_cached_says_so_offline(hub):
    done = hub.run("--models", "hf://org/net/m.onnx", HF_HUB_OFFLINE="1")
    said = " ".join((done.stdout + done.stderr).split())
    assert (done.returncode, "no copy is cached" in said) == (2, True), said
