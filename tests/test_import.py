import json
from pathlib import Path

import pytest
from helpers import SAMPLE_LOGS, app_log, write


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
        "gone": "removed",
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
