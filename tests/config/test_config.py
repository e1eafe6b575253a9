import sys
from pathlib import Path

import pytest
from helpers import amended, rule_of, write

from compare import Error
from compare.config.builds import read_config
from compare.records.metrics import default_thresholds

pytestmark = pytest.mark.pure


def read(source, *overrides, role="ref", mode="latency"):
    return read_config(source, role, overrides, mode)


def test_scalars_stay_as_typed():
    path = write(
        "a.yaml",
        "runtime: OpenVINO\npython: 3.10\npackages: openvino==2024.6.0\nrevision: 1234e5\n"
        "cpus: 0,2,4-6\nprecision: FP16\noptions: {ENABLE_CPU_PINNING: NO}\nenv: {A: 010}",
    )
    build = read(path).build
    assert (build.name, build.runtime, build.python) == ("a", "openvino", "3.10")
    assert (build.revision, build.cpus, build.precision) == ("1234e5", [0, 2, 4, 5, 6], "f16")
    assert (build.options, build.env) == ({"ENABLE_CPU_PINNING": "NO"}, {"A": "010"})


def test_extends_merges_maps_and_keeps_each_files_paths(tmp_path):
    (tmp_path / "base/bin").mkdir(parents=True)
    write(
        "base/common.yaml",
        "name: common\nruntime: openvino\nbin_folder: bin\nenv: {A: 1, B: 2}\npackages: [x, y]\n"
        "models: [m.onnx]",
    )
    config = read(write("a.yaml", "extends: base/common.yaml\nenv: {B: 3}\npackages: [z]"))
    assert (config.build.name, config.build.packages) == ("a", ["z"])
    assert config.build.env == {"A": "1", "B": "3"}
    assert config.build.bin_folder == str(tmp_path / "base/bin")
    assert config.models[0].base == tmp_path / "base"


def test_set_overrides_one_side_or_both():
    path = write("a.yaml", "runtime: onnxruntime\nthreads: 4\ncpus: 1\noptions: {keep: 1}")
    overrides = ["threads=2", "cpus=", "target.options.session.intra_op.allow_spinning=0"]
    ref, target = (read(path, *overrides, role=role).build for role in ("ref", "target"))
    assert (ref.threads, ref.cpus, ref.options) == (2, None, {"keep": "1"})
    assert target.options == {"keep": "1", "session.intra_op.allow_spinning": "0"}


def test_variables_expand_except_in_shell_commands(monkeypatch):
    monkeypatch.setenv("N", "3")
    build = read(write("a.yaml", "runtime: openvino\nthreads: ${N}\nextra_cmd: echo ${NO}")).build
    assert (build.threads, build.extra_cmd) == (3, "echo ${NO}")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("runtime: openvino\nthread: 1", "a.yaml: unknown key 'thread'; did you mean 'threads'?"),
        ("runtime: onnxrunime", "did you mean 'onnxruntime'?"),
        ("threads: 1", "does not say which runtime"),
        ("", "does not say which runtime"),
        ("- a\n- b", "expected lines of `key: value`"),
        ("runtime: openvino\nthreads: many", "threads: should be an integer, not 'many'"),
        ("runtime: openvino\nthreads: 0", "greater than 0"),
        ("runtime: openvino\ncpus: 3-1", "0,2,4-7"),
        ("runtime: openvino\nstreams: 2", "does nothing in latency mode"),
        ("runtime: openvino\nrevision: ${UNSET_HERE}", "${UNSET_HERE} is not set"),
        ("runtime: openvino\nextends: a.yaml", "cycle"),
        ("runtime: openvino\nextends: gone.yaml", "gone.yaml: No such file"),
        ("runtime: openvino\nruntime: openvino", "line 2"),
        ("runtime: openvino\nenv: {A: [", "not valid YAML"),
        ("runtime: openvino\npython: nowhere/python", "is not an interpreter"),
        ("runtime: openvino\nbin_folder: nowhere", "is not a folder"),
        ("runtime: openvino\npackages: [gone.whl]", "gone.whl does not exist"),
        ("runtime: openvino\nmodels: [{path: m.onnx, shape: {}}]", "did you mean 'shapes'?"),
        ("runtime: openvino\nmodels: [{name: m}]", "path: is missing"),
        ("runtime: openvino\nmodels: [{path: m.onnx, inputs: {x: {rang: 1}}}]", "'range'?"),
    ],
)
def test_a_wrong_config_is_refused_in_plain_words(text, words):
    with pytest.raises(Error) as raised:
        read(write("a.yaml", text))
    assert words in str(raised.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_config_reads_the_same_however_it_was_saved(encoding):
    Path("a.yaml").write_bytes("\r\nruntime: openvino\r\nname: café à 2\r\n".encode(encoding))
    assert read("a.yaml").build.name == "café à 2"


def test_short_forms(tmp_path):
    build = read("onnxruntime-gpu==1.20.0").build
    assert (build.runtime, build.packages) == ("onnxruntime", ["onnxruntime-gpu==1.20.0"])
    wheel = write("openvino-2026.1-cp311-cp311-linux_x86_64.whl", "")
    build = read(wheel).build
    assert (build.runtime, build.packages) == ("openvino", [str(tmp_path / wheel)])
    write("env/lib/python3.11/site-packages/openvino-2026.1.dist-info/METADATA", "")
    (tmp_path / "env/bin").mkdir()
    (tmp_path / "env/bin/python").symlink_to(sys.executable)
    build = read("env").build
    assert (build.runtime, build.python) == ("openvino", str(tmp_path / "env/bin/python"))
    with pytest.raises(Error, match="no such file"):
        read("cfg_a")


def test_thresholds_and_gates():
    given = ["throughput=1%", "5%,LOAD=20 %", "rss_growth=2.5", "first_inference=50%"]
    rule = rule_of(threshold=given)
    changed = dict(rule.thresholds.items() - default_thresholds().items())
    assert changed == {
        "latency": 0.05,
        "throughput": 0.01,
        "load": 0.2,
        "rss_growth": 2.5,
        "first_inference": 0.5,
    }
    assert (rule.threshold("latency_p95"), rule.threshold("compile")) == (0.05, 0.2)
    assert amended(rule.for_suite(6), gate="latency,geomean").rows == 7
    named = rule_of(gate="+cpu_time,startup", threshold="startup=30%")
    assert [each.threshold("cpu_time") for each in (rule, named)] == [0.25, 0.10]
    assert named.threshold("startup") == 0.30
    added = amended(rule, gate="+Latency_P99, +cpu_time")
    assert set(added.gates) == {*rule.gates, *added.named_gates}
    assert added.named_gates == ("latency_p99", "cpu_time")


@pytest.mark.parametrize(
    ("threshold", "gate"),
    [
        ("3", None),
        ("0%", None),
        ("lode=3%", None),
        ("rss_growth=5%", None),
        ("rss=5", None),
        (None, "speed"),
        (None, "+"),
    ],
)
def test_a_wrong_rule_is_refused(threshold, gate):
    with pytest.raises(Error, match=r"--threshold|--gate"):
        rule_of(threshold=threshold, gate=gate)
