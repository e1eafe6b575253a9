import json
from pathlib import Path

import pytest
from helpers import SAMPLE_LOGS, app_log, write

pytestmark = pytest.mark.pure


def models(folder="out"):
    return {m["name"]: m for m in json.loads(Path(folder, "report.json").read_text())["models"]}


def sides(ref, target):
    return [
        word
        for role, texts in (("ref", ref), ("target", target))
        for index, text in enumerate(texts)
        for word in (f"--{role}", write(f"{role}/net_run{index}.log", text))
    ]


def test_several_logs_a_side_give_an_interval_and_a_node_diff(cli):
    ref = [app_log(10 + i / 20, [("a", "jit", 4 + i / 99), ("b", "jit", 5)]) for i in range(4)]
    target = [app_log(15 + i / 20, [("a", "ref", 9 + i / 99), ("b", "jit", 5)]) for i in range(4)]
    assert cli("import", *sides(ref, target), "-o", "out")[0] == 1
    model = models()["net"]
    assert 1.47 < model["metrics"]["latency"]["low"] < 1.5 < model["metrics"]["latency"]["high"]
    top = model["nodes"][0]
    assert (top["ref"], top["verdict"], top["cause"]) == (["a"], "regressed", "kernel changed")
    assert cli("report", "out", "--threshold", "60%")[0] == 0


def test_one_log_a_side_gives_an_unconfirmed_ratio(cli):
    code, out, _ = cli("import", *sides([app_log(10)], [app_log(15)]), "-o", "out")
    latency = models()["net"]["metrics"]["latency"]
    assert (code, latency["ratio"], latency["low"]) == (4, 1.5, None)
    assert "unconfirmed" in out


def test_a_last_printed_digit_proves_nothing(cli):
    cli(
        "import", *sides([app_log(0.20)] * 8, [app_log(0.21)] * 8), "--gate", "latency", "-o", "out"
    )
    assert models()["net"]["verdict"] == "inconclusive"


def test_a_folder_pairs_by_prefix_and_a_cut_log_fails(cli):
    for name in ("ref_a_run1", "ref_a_run2", "TARG_a_run1", "targ_a_run2", "ref_gone", "targ_b"):
        write(f"logs/{name}.log", app_log(10))
    write("logs/ref_b.log", app_log(10)[:-30])
    write("logs/ref_notes.txt", "not a log")
    assert cli("import", "logs", "-o", "out")[0] == 3
    found = models()
    assert {name: m["verdict"] for name, m in found.items()} == {
        "a": "unchanged",
        "b": "failed",
        "gone": "failed",
    }
    assert (found["b"]["metrics"], found["b"]["error"]["side"]) == ({}, "ref")


def test_an_empty_log_beside_a_whole_one_is_a_failure(cli):
    assert cli("import", *sides([app_log(10)], [""]), "-o", "out")[0] == 1
    assert models()["net"]["verdict"] == "failed"


def test_each_benchmark_of_a_log_is_a_model_judged_by_its_mean(cli):
    def table(first):
        return f"Benchmark  Time  CPU  Iterations\nBM_a {first} ms 1 ms 50\nBM_b 3.00 ms 1 ms 50\n"

    code, out, _ = cli("import", *sides([table("2.00")] * 4, [table("4.00")] * 4), "-o", "out")
    assert {n: m["verdict"] for n, m in models().items()} == {
        "net:BM_a": "regressed",
        "net:BM_b": "unchanged",
    }
    assert code == 1
    assert "latency_avg" in out


def test_summary_blocks_alone_give_a_diff_per_stream(cli):
    def summary(us):
        block = "======= ENABLE_DEBUG_CAPS:OV_CPU_SUMMARY_PERF ======\n perf_by_node:\n"
        return "".join(
            f"{block}  90.00 %  {us + i}(us)x9 #1 my conv Convolution_jit\n" for i in (0, 10)
        )

    cli("import", *sides([summary(100)], [summary(300)]), "-o", "out")
    (node,) = models()["net"]["nodes"]
    assert (node["ref"], node["stream_us"]) == (
        ["my conv"],
        {"ref": [100, 110], "target": [300, 310]},
    )


@pytest.mark.parametrize("format", SAMPLE_LOGS)
def test_each_format_is_recognised(cli, format):
    assert (
        cli("import", *sides([SAMPLE_LOGS[format]] * 2, [SAMPLE_LOGS[format]] * 2), "-o", "out")[0]
        == 0
    )
    assert json.loads(Path("out/report.json").read_text())["builds"]["ref"]["runtime"] == format


@pytest.mark.parametrize(
    ("ref", "target", "words"),
    [
        (["hello"], ["world"], "in no format that is known"),
        ([app_log(1, network="a"), app_log(1, network="b")], [app_log(1)], "are of 2 models"),
    ],
)
def test_logs_that_cannot_be_compared_are_refused(cli, ref, target, words):
    code, _, error = cli("import", *sides(ref, target), "-o", "out")
    assert (code, words in error, Path("out").exists()) == (2, True, False)


def table(*rows):
    lines = "".join(f"{name} {ms:.2f} ms 1 ms 50\n" for name, ms in rows)
    return f"2026-01-02T03:04:05+00:00\nRunning ./bench\nBenchmark  Time  CPU  Iterations\n{lines}"


def as_json(*rows):
    benchmarks = [
        {"name": name, "real_time": ms, "time_unit": "ms", "iterations": 50} for name, ms in rows
    ]
    return json.dumps({"context": {}, "benchmarks": benchmarks}, indent=1)


def test_a_second_bad_log_does_not_clear_the_first(cli):
    logs = sides([app_log(20), app_log(20.4)], [app_log(40), app_log(50)])
    assert cli("import", *logs, "-o", "out")[0] == 4
    assert cli("report", "out", "--threshold", "200%")[0] == 0


@pytest.mark.parametrize(
    "ending",
    [
        "Segmentation fault (core dumped)\n",
        "terminate called after throwing an instance of 'std::bad_alloc'\n  what(): no\n",
        "##[error]Process completed with exit code 139.\n",
        "Killed\n",
        "BM_b 3.0",
    ],
)
def test_benchmarks_that_a_crash_cut_off_have_failed(cli, ending):
    whole = table(("BM_a", 2), ("BM_b", 3), ("BM_c", 4))
    assert cli("import", *sides([whole], [table(("BM_a", 2)) + ending]), "-o", "out")[0] == 1
    assert [models()[f"net:BM_{row}"]["verdict"] == "failed" for row in "abc"] == [
        False,
        True,
        True,
    ]
    assert cli("import", *sides([table(("BM_a", 2)) + ending], [whole]), "-o", "ref")[0] == 3


def test_a_crash_of_both_runs_is_no_pass_and_a_clean_end_is_no_crash(cli):
    short = table(("BM_a", 2), ("BM_killed", 3))
    assert cli("import", *sides([short + "Aborted\n"], [short + "Aborted\n"]), "-o", "both")[0] == 3
    longer = short + "BM_c 1.00 ms 1 ms 50\n"
    assert cli("import", *sides([longer], [short + "exit code 0\n"]), "-o", "out")[0] == 0
    assert models()["net:BM_c"]["verdict"] == "removed"


@pytest.mark.parametrize("form", [table, as_json])
@pytest.mark.parametrize("names", [["BM_a"], ["BM_a", "BM_b"]])
def test_appended_runs_are_repeats(cli, form, names):
    ref, target = (
        "".join(form(*((name, ms + run / 100) for name in names)) for run in range(4))
        for ms in (2, 4)
    )
    assert cli("import", *sides([ref], [target]), "-o", "out")[0] == 1
    assert [(m["verdict"], m["pairs"]) for m in models().values()] == [("regressed", 4)] * len(
        names
    )
    assert cli("import", *sides([ref], [ref + as_json(("BM_a", 2))[:-40]]), "-o", "cut")[0] == 1


@pytest.mark.parametrize(
    ("printed", "exit_code"), [("", 0), ("a warning\n", 0), ("[ ERROR ] no memory\n", 1)]
)
def test_the_other_stream_of_a_log_is_a_part_of_it(cli, printed, exit_code):
    for side in ("old", "new"):
        write(f"{side}/net.out", app_log(10))
        write(f"{side}/net.err", printed if side == "new" else "")
    assert cli("import", "--ref", "old", "--target", "new", "-o", "out")[0] == exit_code
