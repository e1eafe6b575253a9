"""Checks what a function returns. The worker has turned that into arrays."""

import os
from dataclasses import replace

from compare.measure.outputs.checker import least_precise
from compare.measure.outputs.sources import Calls, LiveOutputs, OutputSource
from compare.measure.workloads.function.runner import FunctionRunner
from compare.measure.workloads.stream import StreamCheck
from compare.models.graphs import read_graph
from compare.records.outputs import Outputs, Precision, Rounding
from compare.records.requests import Request

NOTHING = "the function returns nothing; return its result, or set `check_outputs: false`"


class FunctionOutputs(LiveOutputs):
    runner: FunctionRunner

    def perturbed(self, case: str, rounding: Rounding) -> Calls:
        return {}  # neither its requests nor its weights are ours to change

    def precision(self) -> Precision:
        files = filter(os.path.isfile, self.runner.used.model_files if self.runner.used else ())
        return least_precise([], [graph.precision for graph in map(read_graph, files) if graph])


class FunctionCheck(StreamCheck):
    source_class = FunctionOutputs

    def requests(self) -> list[Request]:
        return super().requests() if self.model.inputs else []

    def first_request(self) -> Request | None:
        return super().first_request() if self.model.inputs else None

    def compare(self, ref: OutputSource, target: OutputSource) -> Outputs:
        outputs = super().compare(ref, target)
        is_empty = not (outputs.errors or outputs.scores or outputs.problem)
        return replace(outputs, problem=NOTHING) if is_empty else outputs
