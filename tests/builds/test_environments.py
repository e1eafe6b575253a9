"""Environments are reused only while they would be the same, and uv keeps to our own settings."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from helpers import blank_models, fake_wheel, files_below, wheel, write

import compare
from compare.builds.environments import environment_for, next_release

FILE = "simple/thing/thing-1.0-py3-none-any.whl"


def build_thing(value):
    return wheel("simple/thing", {"thing.py": f"print({value})"})


def printed(packages):
    python = environment_for(packages, None, []).python
    return subprocess.check_output([python, "-c", "import thing"], text=True).strip()


def through_a_setting(text):
    write("uv.toml", text)
    return ["thing==1.0"]


SOURCES = {
    "path": lambda _: [str(Path(FILE).absolute())],
    "list": lambda _: [f"-r {write(Path('my list.txt').absolute(), str(Path(FILE).absolute()))}"],
    "find-links": lambda _: ["--find-links simple/thing", "thing==1.0"],
    "remote find-links": lambda server: [f"--find-links {server}/simple/thing/", "thing==1.0"],
    "address": lambda server: [f"{server}/{FILE}"],
    "named address": lambda server: [f"thing @ {server}/{FILE}?signature=abcdefgh"],
    "index": lambda server: [f"--extra-index-url {server}/simple", "thing==1.0"],
    "uv.toml": lambda _: through_a_setting('[pip]\nfind-links = ["simple/thing"]'),
}


@pytest.mark.parametrize("source", SOURCES)
def test_a_wheel_that_is_rebuilt_under_its_version_gets_a_new_environment(source, server):
    packages = SOURCES[source](server)
    build_thing(1)
    assert printed(packages) == "1"
    build_thing(2)
    assert printed(packages) == "2"


def test_an_environment_is_made_once():
    packages = [build_thing(1)]
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(environment_for, [packages] * 2, [None] * 2, [[]] * 2)
    marker = write(Path(first.python).parents[1] / "marker", "")
    assert first == second == environment_for(packages, None, [])
    assert marker.exists()


@pytest.mark.slow
def test_offline_the_last_copy_is_used_and_the_report_says_so(server, monkeypatch):
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    build = {"runtime": "onnxruntime", "packages": [f"{server}/{Path(fake_wheel('.')).name}"]}
    results = [compare.run(build, build, blank_models("m"), gate="outputs")]
    server.stop()
    results.append(compare.run(build, build, blank_models("m"), gate="outputs"))
    assert [("an earlier copy was used" in str(r), r.exit_code) for r in results] == [
        (False, 0),
        (True, 0),
    ]


def test_a_withdrawn_wheel_is_not_taken_from_the_cache(server):
    packages = [f"{server}/{FILE}"]
    build_thing(1)
    assert printed(packages) == "1"
    Path(FILE).unlink()
    with pytest.raises(compare.Error, match="cannot install"):
        printed(packages)


@pytest.mark.parametrize("file", ["pyproject.toml", "uv.toml"])
def test_a_projects_settings_choose_the_index_and_nothing_else(file, monkeypatch):
    for version in ("1.0", "2.0", "3.0"):
        wheel("wheels", {"thing.py": f"print({version})"}, version=version)
    top, pip = ("[tool.uv]", "[tool.uv.pip]") if file == "pyproject.toml" else ("", "[pip]")
    settings = f"""{top}
        find-links = ["wheels"]
        override-dependencies = ["thing==1.0"]
        constraint-dependencies = ["thing<2"]
        {pip}
        output-file = "requirements.txt"
        emit-index-url = true
        target = "vendored"
        resolution = "lowest"
    """
    write(file, settings)
    before = files_below() | {write("sub/requirements.txt", "mine==1"): b"mine==1"}
    monkeypatch.chdir("sub")
    assert (printed(["thing>=1"]), printed(["thing==2.0"])) == ("3.0", "2.0")
    assert next_release("thing", "1.0", "3.0", [], None) == "2.0"
    monkeypatch.chdir("..")
    assert files_below() == before


def test_a_pin_that_is_overruled_is_refused(monkeypatch):
    for version in ("1.0", "2.0"):
        wheel("wheels", {"thing.py": ""}, version=version)
    monkeypatch.setenv("UV_OVERRIDE", str(write("overrides.txt", "thing==1.0")))
    with pytest.raises(compare.Error, match=r"thing 1.0 in place of thing==2.0.*UV_OVERRIDE"):
        environment_for(["--find-links wheels", "thing==2.0"], None, [])


@pytest.mark.slow
def test_every_package_that_differs_is_named():
    runtime = fake_wheel("wheels")
    ref, target = (
        {"runtime": "onnxruntime", "packages": [runtime, *extras]}
        for extras in (
            [wheel("wheels", {"zoom.py": ""}, "zoom", "0.1")],
            [wheel("wheels", {"zoom.py": ""}, "zoom", "0.2"), build_thing(1)],
        )
    )
    result = compare.run(ref, target, blank_models("m"), gate="outputs")
    for report in (str(result), (result.folder / "report.md").read_text().replace("&gt;", ">")):
        assert "zoom 0.1 -> 0.2; thing unset -> 1.0" in report, "a changed version comes first"
