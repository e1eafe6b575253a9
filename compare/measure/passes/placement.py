"""Finds the share of a model's nodes that ran on the requested device.

A provider can start and still take no node, and the nodes then run on the CPU silently.
"""

from compare.analysis.nodes.attribution import attribute
from compare.errors import Error
from compare.hosts.process import SideFailed
from compare.measure.passes.context import Context, Pass
from compare.measure.passes.profile import profile_once
from compare.measure.runners.runner import Runner
from compare.models.graphs import read_graph
from compare.records.checks import PLACEMENT
from compare.records.graphs import Graph
from compare.records.samples import OFF_DEVICE, Node, rounded

MIN_SHARE = 0.001  # the minimum reported if any node ran there


def share_on(provider: str, nodes: list[Node], graph: Graph | None) -> float:
    """Return the share by counting the other nodes, since a provider may fuse its own into one."""
    work = [node for node in nodes if not node.op.startswith("Memcpy")]
    others = [node for node in work if node.provider.lower() != _plain(provider)]
    if len(others) == len(work):
        return 0.0
    elsewhere = {name for node in others for name in node.sources or [node.name]}
    return max(MIN_SHARE, 1 - len(elsewhere) / max(len(graph.nodes) if graph else 0, len(work)))


def _plain(provider: str) -> str:
    return provider.lower().removesuffix("executionprovider")


def _may_fall_back(context: Context) -> list[Runner]:
    return [runner for runner in context.runners if runner.traits.provider]


def _find_shares(context: Context) -> None:
    failures = []
    for runner in _may_fall_back(context):
        try:
            phases = profile_once(context, [runner], None, with_graph=False)[runner.role]
        except SideFailed as failed:  # it ran without the profiler, so the model is not at fault
            raise Error(str(failed)) from None
        graph, provider = read_graph(runner.side.model.path), runner.traits.provider
        profile = next(iter(phases.values())).profile
        attribute(profile, graph)
        nodes = profile.nodes
        context.record.on_device[runner.role] = rounded(share_on(provider, nodes, graph))
        if not context.record.on_device[runner.role]:
            where = " and ".join(sorted({node.provider for node in nodes}))
            message = (
                f"{provider} took none of the model's nodes, and {where} ran them all; see why in "
                "its log, with options.log_severity_level: 0, or choose another `device`"
            )
            failures.append(SideFailed(runner.role, OFF_DEVICE, message, "placement"))
    if failures:
        context.record.failures += [each.failure for each in failures[:-1]]
        raise failures[-1]


PASS = Pass(
    PLACEMENT,
    lambda context: bool(_may_fall_back(context)),
    _find_shares,
    "whether its nodes ran on the device is not known",
    takes_time=False,
)
