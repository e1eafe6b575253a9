"""Exact counts: the builds' library sizes, and each model's executed nodes."""

import shutil
from pathlib import Path

import pytest
from helpers import ROOT, RUNTIMES, blank_models, chain_build, fake, write

import compare


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_one_more_node_fails_its_gate_in_one_pair(runtime):
    ref, target = chain_build(runtime, 10), chain_build(runtime, 11)
    result = compare.run(ref, target, gate="executed_nodes")
    (model,) = result.models
    nodes = model["metrics"]["executed_nodes"]
    assert (nodes["target"] - nodes["ref"], model["pairs"], result.exit_code) == (1, 1, 1)
    assert f"{nodes['ref']:.0f} -> {nodes['target']:.0f} nodes" in str(result)
    assert compare.load(result.folder, threshold="executed_nodes=10%").exit_code == 0
    assert compare.run(target, ref, gate="executed_nodes").models[0]["verdict"] == "improved"


def test_both_counts_are_shown_unasked_and_can_be_gated_later(cli):
    build = chain_build("onnxruntime", 10)
    result = compare.run(build, build, max_pairs=1)
    out = cli("report", result.folder, "-v")[1]
    assert ("10 -> 10 nodes" in out, "MiB on both sides" in out) == (True, True)
    assert result.builds["ref"]["library_mib"] > 5
    assert compare.load(result.folder, gate="executed_nodes,library_size").exit_code == 0


@pytest.mark.parametrize("is_ref_stored", [False, True])
def test_a_stored_targets_nodes_are_counted_as_the_targets(is_ref_stored):
    ref = chain_build("onnxruntime", 10)
    target = compare.benchmark(chain_build("onnxruntime", 11)).folder
    ref = compare.benchmark(ref).folder if is_ref_stored else ref
    result = compare.run(ref, target, gate="executed_nodes")
    nodes = result.models[0]["metrics"]["executed_nodes"]
    assert (nodes["ref"], nodes["target"], result.exit_code) == (10, 11, 1)


def with_a_library(folder, mib):
    shutil.copytree(ROOT / "tests/fake_build", folder)
    Path(folder, "libruntime.so.1").write_bytes(bytes(mib * 2**20))
    Path(folder, "libruntime.so").symlink_to("libruntime.so.1")
    return fake(bin_folder=folder)


def test_larger_libraries_fail_once_and_only_if_gated():
    builds = with_a_library("a", 2), with_a_library("b", 3)
    result = compare.run(*builds, blank_models("m", "n"), gate="latency,library_size")
    assert (result.exit_code, [m["verdict"] for m in result.models]) == (
        1,
        ["regressed", "unchanged"],
    )
    assert "libraries 2.000 -> 3.000 MiB, +50.0%" in str(result)
    assert compare.load(result.folder, gate="latency").exit_code == 0
    accept = write("known.yaml", [{"model": "*", "metric": "library_size", "up_to": "60%"}])
    assert compare.load(result.folder, accept=accept).exit_code == 0


@pytest.mark.parametrize("gate", ["library_size", "executed_nodes"])
def test_a_count_that_was_not_made_does_not_pass(gate):
    result = compare.run(fake(), fake(), blank_models("m"), gate=f"latency,{gate}")
    assert result.exit_code == 3
