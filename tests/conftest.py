import os
import tempfile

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
