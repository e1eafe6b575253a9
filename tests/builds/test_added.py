"""`--with` adds packages to both builds, and never replaces a part of either."""

import subprocess
import sys
from pathlib import Path

import pytest
from helpers import wheel, write

from compare.builds.launch import prepare
from compare.config.added_packages import added_packages
from compare.errors import Error
from compare.records.jobs import Build

LINKS = "--find-links wheels"


def package(name, version, module=None, requires=()):
    files = {f"{module or name}.py": f"NAME = '{name} {version}'"}
    return wheel("wheels", files, name.replace("-", "_"), version, requires)


def imported(build, *modules):
    code = "; ".join(f"import {name}; print({name}.NAME)" for name in modules)
    return subprocess.check_output([prepare(build, 60).python, "-c", code], text=True).splitlines()


@pytest.mark.pure
def test_a_requirements_file_is_read_as_users_save_it():
    lines = "# tools\r\nnumpy==2.0 \\\r\n    --hash=sha256:00\r\n\r\n-r more/base.in  # ours\r\n"
    Path("requirements.txt").write_bytes(lines.encode("utf-16"))
    write("more/base.in", "-c pins.txt\nscipy; os_name == 'posix'")
    pins = Path("more/pins.txt").absolute()
    found = added_packages(["requirements.txt", "tqdm", "numpy==2.0"])
    assert found == ["numpy==2.0", f"-c {pins}", "scipy; os_name == 'posix'", "tqdm"]


@pytest.mark.pure
@pytest.mark.parametrize(
    ("text", "words"),
    [("-r r.txt", "includes itself"), ("-e .", "is a folder"), ("-r no.txt", "does not exist")],
)
def test_a_wrong_requirements_file_is_refused(text, words):
    with pytest.raises(Error, match=words):
        added_packages([str(write("r.txt", text))])


@pytest.mark.parametrize("is_a_wheel", [False, True])
def test_a_builds_own_pin_beats_a_listed_one_and_a_dependency(is_a_wheel):
    own = package("thing", "2.0")
    package("thing", "1.0"), package("user", "1.0", requires=["thing<2"])
    links = f"--find-links {Path('wheels').absolute()}"
    added = added_packages([str(write("requirements.txt", f"{LINKS}\nThing==1.0\nuser"))])
    build = Build(
        "python", "b", packages=[links, own if is_a_wheel else "thing==2.0"], added_packages=added
    )
    assert imported(build, "thing", "user") == ["thing 2.0", "user 1.0"]


def test_another_package_of_the_same_runtime_does_not_overwrite_the_builds():
    own = package("onnxruntime-gpu", "0.1", module="onnxruntime")
    user = package("user", "1.0", requires=["onnxruntime"])
    build = Build("onnxruntime", "b", packages=[own], added_packages=[user])
    assert imported(build, "onnxruntime") == ["onnxruntime-gpu 0.1"]
    assert not list(Path(prepare(build, 60).python).parents[1].rglob("onnxruntime-[0-9]*"))


def test_an_environment_is_added_to_and_left_as_it_is():
    uv = [sys.executable, "-m", "uv", "-q"]
    subprocess.run([*uv, "venv", "--python", sys.executable, "env"], check=True)
    subprocess.run([*uv, "pip", "install", "--python", "env", package("thing", "2.0")], check=True)
    added = [package("thing", "1.0"), package("user", "1.0", requires=["thing<2"])]
    build = Build(
        "python", "b", python=str(Path("env/bin/python").absolute()), added_packages=added
    )
    assert imported(build, "thing", "user") == ["thing 2.0", "user 1.0"]
    assert not list(Path("env").rglob("user*"))
