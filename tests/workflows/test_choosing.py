import cProfile
import functools
import http.server
import json
import platform
import threading
from pathlib import Path

import pytest
from helpers import blank_models, dense_model, fake, to_ir, write

import compare


@pytest.fixture
def planned(cli):
    def names(models, *options, **keys):
        write("a.yaml", {"runtime": "openvino", "models": models, **keys})
        code, out, error = cli("--ref", "a.yaml", "--target", "a.yaml", "--dry-run", *options)
        assert not Path("reports").exists()
        return (
            [line.split("  ")[0] for line in out.split("\n\n")[1].splitlines() if line]
            if code == 0
            else error
        )

    return names


def test_filters_match_name_path_tags_and_device(planned):
    blank_models("vision/a", "vision/b", "c")
    models = ["vision", {"path": "c.onnx", "tags": ["NLP"]}, {"path": "c.onnx", "device": "GPU"}]
    assert planned(models, "--include", "^vision/", "--exclude", "^b$") == ["a"]
    assert planned(models, "-f", "nlp") == ["c"]
    assert planned(models, "--include", "^gpu$") == ["c@GPU"]
    assert "leave none of the 4" in planned(models, "--exclude", ".")
    assert "not a regular expression" in planned(models, "--include", "(")


def test_a_list_of_shapes_is_a_row_each(planned):
    entry = {"path": dense_model("m.onnx", shape=("n", 64)), "shapes": [{"n": 1}, {"n": 8}]}
    assert planned([entry]) == ["m[n=1]", "m[n=8]"]


def test_planning_takes_work_in_proportion_to_the_list(planned):
    def calls_for(count):
        write("list.txt", "\n".join(blank_models(*(f"m{index}" for index in range(count)))))
        with cProfile.Profile() as profile:
            assert len(planned("list.txt")) == count
        return sum(each.callcount for each in profile.getstats())

    calls_for(1)  # the imports
    assert calls_for(1000) < 11 * calls_for(100)


def test_a_model_keeps_its_shard_as_the_list_changes(planned):
    models = blank_models(*(f"m{index}" for index in range(30)))
    shards = [planned(models, "--shard", f"{index}/3") for index in (1, 2, 3)]
    assert sorted(name + ".onnx" for shard in shards for name in shard) == sorted(models)
    assert planned(models[:9:-1], "--shard", "2/3") == [n for n in shards[1][::-1] if len(n) == 3]
    assert "from 1 to N" in planned(models, "--shard", "0/3")


def test_files_that_are_not_what_they_seem_are_named(planned):
    write("lfs.onnx", "version https://git-lfs.github.com/spec/v1\noid sha256:0\n")
    assert "Git LFS pointer" in planned(["lfs.onnx"])
    assert "did you mean 'lfs.onnx'" in planned(["lsf.onnx"])
    Path(to_ir(dense_model("m.onnx"), "m.xml")).with_suffix(".bin").unlink()
    assert "without its weights; put m.bin" in planned(["m.xml"])
    Path("lfs.onnx").rename("m.bin")
    assert "m.bin is a Git LFS pointer" in planned(["m.xml"])


def test_limits_are_refused_before_anything_is_measured(planned):
    entry = {"path": dense_model("m.onnx", shape=("n", 64)), "shapes": {"n": 10**9}}
    assert "over the limit" in planned([entry])
    for level in range(30):
        write(f"{level}.yaml", {"extends": [f"{level + 1}.yaml"] * 2} if level < 29 else {})
        write(f"{level}.txt", f"{level + 1}.txt")
    assert "limit of 50 files" in planned(["m.onnx"], extends="0.yaml")
    assert "limit of 20" in planned(["0.txt"])


def test_requires_skips_a_model_that_this_host_cannot_run():
    a, b = blank_models("a", "b")
    models = [{"path": a, "requires": [platform.machine().upper()]}, {"path": b, "requires": "z80"}]
    result = compare.run(fake(), fake(), models, gate="latency")
    assert ([m["verdict"] for m in result.models], result.exit_code) == (
        ["unchanged", "skipped"],
        0,
    )
    assert "lacks z80" in str(result)
    forced = compare.run(fake(), fake(), models[1], gate="latency", ignore_requires=True)
    assert forced.models[0]["verdict"] == "unchanged"


def test_a_models_own_settings_reach_the_runtime_for_it_alone():
    own = {"threads": 2, "options": {"graph_optimization_level": "basic"}}
    models = [{"path": dense_model("a.onnx"), **own}, dense_model("b.onnx")]
    build = {"runtime": "onnxruntime", "threads": 1}
    effective = compare.run(build, build, models, max_pairs=1).builds["target"]["effective"]
    assert (effective["threads"], effective["graph_optimization_level"]) == (
        "1 or 2",
        "all or basic",
    )


@pytest.mark.slow
def test_a_models_dir_at_a_url_with_files_that_one_side_lacks(tmp_path):
    blank_models("old/both", "old/lost", "new/both", "new/fresh")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        builds = (
            fake(models_dir=f"http://127.0.0.1:{server.server_port}/old"),
            fake(models_dir="new"),
        )
        try:
            result = compare.run(*builds, ["both.onnx", "lost.onnx", "fresh.onnx"], gate="latency")
            with pytest.raises(compare.Error, match="nowhere"):
                compare.run(*builds, ["both.onnx", "nowhere.onnx"])
        finally:
            server.shutdown()
    verdicts = {model["name"]: model["verdict"] for model in result.models}
    assert verdicts == {"both": "unchanged", "lost": "failed", "fresh": "added"}
    assert compare.run(*builds, "both.onnx", gate="latency").exit_code == 0  # from the cache


def test_a_download_that_breaks_off_leaves_nothing_in_the_cache(monkeypatch, tmp_path):
    class Half(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\nhalf")

    monkeypatch.setenv("COMPARE_PERF_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("compare.models.fetch.ATTEMPTS", 1)
    with http.server.HTTPServer(("127.0.0.1", 0), Half) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        with pytest.raises(compare.Error, match="cannot download"):
            compare.run(fake(), fake(), f"http://127.0.0.1:{server.server_port}/m.onnx")
    assert [path for path in (tmp_path / "cache").rglob("*") if path.is_file()] == []


@pytest.mark.slow
def test_three_shards_merged_give_the_verdicts_of_one_run(cli):
    models = blank_models(*"abcdefg")
    builds = fake(), fake({"a": {"ms": 30}, "d": {"ms": 20}, "f": {"load": "raise"}})
    options = {"gate": "latency", "nodes": "none"}
    for index in (1, 2, 3):
        compare.run(*builds, models, shard=f"{index}/3", output_dir=f"s{index}", **options)
    compare.run(*builds, models, output_dir="one", **options)
    for path in Path().glob("s?/samples/*"):
        write(f"one/samples/{path.name}", path.read_text())
    assert cli("report", "s1", "s2", "s3", "-o", "whole")[0] == 1
    whole, one = json.loads(Path("whole/report.json").read_text()), compare.load("one").to_dict()
    assert all(whole[key] == one[key] for key in ("models", "geomean", "rule", "notes"))
    assert "shards missing, of 3: 2" in cli("report", "s1", "s3", "-o", "part")[1]
    code, _, error = cli("report", "s1", "one", "-o", "mixed")
    assert (code, "not a part of the same run" in error) == (2, True)
