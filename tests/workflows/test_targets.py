"""Several targets against one ref."""

import json
import random
import tarfile
from pathlib import Path

import pytest
from helpers import blank_models, dense_model, fake, judged, record_of, write

import compare
from compare.analysis.overview import overview_of
from compare.config.sweeps import swept_settings
from compare.records.outputs import OutputError, Outputs
from compare.records.overview import Column
from compare.records.samples import Failure, Pair, Reading
from compare.records.work import Work
from compare.report.commands import overview as render
from compare.workflows.run.request import make_request
from compare.workflows.run.targets import make_targets

QUICK = ("--gate", "latency", "--nodes", "none", "-o", "out")


def stored():
    return json.loads(Path("out/overview.json").read_text())


def sides(**milliseconds):
    words = ["--ref", write("ref.yaml", fake())]
    for name, ms in milliseconds.items():
        words += ["--target", write(f"{name}.yaml", fake({"m": {"ms": ms}}))]
    return words


def overview(*records):
    return overview_of([Column(f"t{n}", f"t{n}", judged(each)) for n, each in enumerate(records)])


def test_each_target_is_an_ordinary_run_and_a_column(cli):
    code, out, _ = cli(*sides(slow=50, fast=20), "--models", *blank_models("m", "n"), *QUICK)
    slow, fast = stored()["targets"]
    assert (code, slow["name"], slow["exit_code"], fast["exit_code"]) == (1, "slow", 1, 0)
    assert slow["geomean"] == compare.load(Path("out", slow["folder"])).geomean
    assert [(each["name"], each["best"]) for each in stored()["models"]] == [
        ("m", "fast"),
        ("n", None),
    ]
    (row,) = (line.split() for line in out.splitlines() if line.startswith("m "))
    assert row == ["m", "25.0", "ms", "+100%!", "-20.0%*", "best"]
    assert f'href="{fast["folder"]}/report.html"' in Path("out/overview.html").read_text()
    # The false alarms are shared among two models on two targets.
    assert compare.load(Path("out", fast["folder"])).to_dict()["rule"]["family"] == 4

    assert cli("report", "out", "--threshold", "200%")[0] == stored()["exit_code"] == 0
    with pytest.raises(compare.Error, match="give the subfolder of one"):
        compare.load("out")


def test_a_sweep_sets_each_value_on_a_copy_of_the_ref(cli):
    build = [
        "--ref",
        write("a.yaml", {"runtime": "onnxruntime"}),
        "--models",
        dense_model("m.onnx"),
    ]
    options = ["--sweep", "threads=1,2", "--gate", "outputs", "--capture-tarball", "all.tar"]
    assert cli(*build, *options, "-o", "out")[0] == 0
    targets = stored()["targets"]
    assert [each["name"] for each in targets] == ["threads=1", "threads=2"]
    runs = [compare.load(Path("out", each["folder"])) for each in targets]
    assert [each.builds["target"]["effective"]["threads"] for each in runs] == ["1", "2"]
    with tarfile.open("all.tar") as archive:
        assert {name.split("/")[0] for name in archive.getnames()} == {t["folder"] for t in targets}


def test_models_as_targets_share_a_row(cli):
    files = [dense_model(f"{name}.onnx", seed) for name, seed in (("a", 0), ("b", 0), ("c", 1))]
    words = ["--ref", files[0], "--target", files[1], "--target", files[2]]
    assert cli(*words, "--gate", "outputs", "-o", "out")[0] == 1
    assert [each["verdicts"] for each in stored()["models"]] == [["unchanged", "regressed"]]


def test_it_resumes_with_one_more_target_and_measures_only_that(cli):
    models = ["--models", *blank_models("m")]
    assert cli(*sides(a=50, b=25), *models, *QUICK, "--fail-fast")[0] == 1
    assert [each["exit_code"] for each in stored()["targets"]] == [1, 3]
    (sample,) = Path("out").glob("*/samples/*.json")
    before = sample.read_bytes()
    assert cli(*sides(a=50, b=25), *models, *QUICK)[0] == 2
    assert cli(*sides(a=50), *models, *QUICK, "--resume")[0] == 2
    assert cli(*sides(c=25, a=50, b=25), *models, *QUICK, "--resume")[0] == 1
    assert [each["exit_code"] for each in stored()["targets"]] == [0, 1, 0]
    assert sample.read_bytes() == before


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--sweep", "threads=1,many"], "threads"),
        (["--sweep", "thread=1,2"], "did you mean 'threads'"),
        (["--sweep", "threads"], "expected KEY=A,B,C"),
        (["--sweep", "ref.threads=1,2"], "there is one ref"),
        (["--sweep", "threads=" + ",".join(map(str, range(1, 70)))], "past the limit"),
        (["--target", "ref.yaml", "--target", "absent.yaml"], "absent.yaml"),
        ([], "Missing option '--target'"),
    ],
)
def test_a_fault_in_any_target_is_refused_before_the_first_is_measured(cli, words, message):
    code, _, error = cli(*sides(), *words, "--models", *blank_models("m"), *QUICK)
    assert (code, message in error, Path("out").exists()) == (2, True, False)


def test_targets_of_one_name_are_told_apart_by_their_paths(cli):
    targets = [f"--target={write(f'{each}/b.yaml', fake({'import': 'raise'}))}" for each in "xy"]
    assert cli(*sides(), *targets, "--models", *blank_models("m"), *QUICK)[0] == 1
    assert [each["name"] for each in stored()["targets"]] == ["x/b.yaml", "y/b.yaml"]
    assert len({each["folder"] for each in stored()["targets"]}) == 2


def test_a_swept_target_keeps_its_folder_when_another_build_is_added():
    ref, a, b = (str(write(f"{name}.yaml", fake())) for name in ("ref", "a", "b"))
    common = make_request({"ref": ref}, models=blank_models("m"))
    alone, both = (make_targets(common, given, ["threads=1,2"]) for given in ([a], [a, b]))
    assert [each.folder for each in alone] == [each.folder for each in both[:2]]


def test_sweeps_combine_and_a_list_keeps_its_commas():
    assert swept_settings(["cpus=[0,1], [2,3]", "target.precision=f32,f32"], 1) == [
        ("cpus=[0,1]", "precision=f32"),
        ("cpus=[2,3]", "precision=f32"),
    ]


WRONG = Outputs([OutputError("y", "target", "ref", 1.0, is_examined=True)])


@pytest.mark.parametrize(
    ("fastest", "best"),
    [
        (record_of("m", 0.5), 2),
        (record_of("m", 0.89), None),  # sharp, and within the threshold
        (record_of("m", 0.8, spread=0.3), None),  # past it, and rough
        (record_of("m", 0.5, count=1), None),
        (record_of("m", 0.5, outputs=WRONG), 1),
        (record_of("m", count=0, failures=[Failure("target", "load", "no")]), 1),
        (record_of("m", count=0, skipped="requires"), None),
    ],
)
def test_the_best_needs_proof_and_right_answers(fastest, best):
    assert overview(record_of("m", 1.2), record_of("m", 0.9), fastest).rows[0].best == best


def test_equal_targets_hardly_ever_have_a_best():
    rng = random.Random(0)

    def noisy():
        ratios = (rng.lognormvariate(0, 0.1) for _ in range(4))
        readings = [(Reading({"latency": 1}), Reading({"latency": each})) for each in ratios]
        return record_of("m", pairs=[Pair(*each, Work(timed=True)) for each in readings])

    assert (
        sum(overview(noisy(), noisy(), noisy()).rows[0].best is not None for _ in range(300)) <= 3
    )


def test_names_stay_text_and_a_large_overview_fits_a_comment():
    name = "<script>|\x1b[31m@team"
    comparison = judged(*(record_of(f"{n}{name}", 1.2) for n in range(600)), names=(name, name))
    whole = overview_of([Column(name, "a", comparison), Column("b", "b", None)])
    files = dict(render.render_all(whole))
    assert not any("<script>" in files[each] for each in ("overview.html", "overview.md"))
    assert "\x1b" not in render.render_terminal(whole, "out", colour=False)
    assert len(files["overview.md"]) < 65_536
    assert "more are in overview.html" in files["overview.md"]
