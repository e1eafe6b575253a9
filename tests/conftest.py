import functools
import http.server
import os
import subprocess
import tempfile
import threading

import pytest
from hypothesis import settings

from compare import telemetry

os.environ.update(telemetry.CHILD_SWITCHES)  # tests import the runtimes themselves
os.environ.pop("GITHUB_ACTIONS", None)
os.environ["COLUMNS"] = "100"
# Without .pyc files, each run would first compile the scripted build and all that it imports.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    # Tests that run side by side would otherwise take turns, as runs on one host do.
    os.environ["TMPDIR"] = tempfile.tempdir = str(tmp_path_factory.mktemp("tmp"))
    os.environ["COMPARE_PERF_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capsys):
    """Runs a command line in this process, and returns its exit code, stdout and stderr."""
    from compare.cli import invoke

    def run(*arguments):
        code = invoke([str(argument) for argument in arguments])
        return code, *capsys.readouterr()

    return run


class _Server(str):
    """The address of a web server for the test's folder. `requests` has each path and status."""


@pytest.fixture
def server(tmp_path):
    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, code="-", size="-"):
            address.requests.append((self.requestline.split()[1], int(code)))

        def log_error(self, *_):
            pass

    handler = functools.partial(Handler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as httpd:
        address = _Server(f"http://127.0.0.1:{httpd.server_port}")
        address.requests, address.stop = [], lambda: (httpd.shutdown(), httpd.server_close())
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield address
        httpd.shutdown()


@pytest.fixture(autouse=True)
def _pure_tests_start_no_process(request, monkeypatch):
    if request.node.get_closest_marker("pure"):
        monkeypatch.setattr(subprocess.Popen, "__init__", lambda *_, **__: pytest.fail("not pure"))
