"""A side that runs a user's function."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from compare.hosts.process import SideFailed
from compare.measure.runners.forkserver import ForkServer
from compare.measure.runners.runner import Runner, Side, StartOptions
from compare.measure.runners.worker import Worker
from compare.measure.workloads.function.under_test import UnderTest
from compare.measure.workloads.stream import StreamRunner, StreamWorker
from compare.models.request_values import write_request
from compare.records.requests import Request
from compare.worker import messages
from compare.worker.messages import Files


class FunctionRunner(StreamRunner):
    def __init__(self, side: Side, server: ForkServer, helper: Runner | None) -> None:
        super().__init__(side, server, None)  # a function compiles its own models
        self.can_profile = self.loads_the_file = False
        self.under_test = UnderTest([])
        self.used: messages.FunctionUsed | None = None  # by its first process's first call

    def new_worker(self, options: StartOptions) -> Worker:
        return FunctionWorker(self, options)

    def open_command(self, options: StartOptions) -> messages.Open:
        runtime = self.side.build.runtime
        function = messages.FunctionSetup(runtime, options.times_parts, options.records_in)
        return replace(super().open_command(options), function=function)

    def load_command(self, options: StartOptions) -> messages.Load:
        return replace(super().load_command(options), function=self.side.model.function)

    def learn_use(self, used: messages.FunctionUsed) -> None:
        if unused := self.under_test.unused(used):
            raise SideFailed(self.role, "load", unused, "option")
        self.used, self.effective, self.traits = used, used.effective, used.traits

    def first_inputs(self) -> Files:
        return self._written(self.stream.at(0))

    def varied_inputs(self, variation: str) -> list[Files]:
        return []

    def files_of(self, requests: Sequence[Request]) -> list[Files]:
        self.last_requests = list(requests)
        return list(map(self._written, requests))

    def _written(self, request: Request) -> Files:
        if request.index is None:  # the function takes no request
            return {}
        path = os.path.join(self.folder, f"request-{request.index}.json")
        if not os.path.exists(path):
            write_request(request.applied_to(self.side.model), Path(path))
        return {"request": path}


class FunctionWorker(StreamWorker):
    runner: FunctionRunner

    def make_first_call(self) -> None:
        super().make_first_call()
        if self.runner.used is None:
            asked = messages.DescribeFunction(self.runner.under_test.packages)
            self.runner.learn_use(self.ask("first inference", asked))
