"""Exports the selftest's models with a build's own torch, since torch cannot read ONNX.

The models match those in builtin/. Each line of stdin is JSON: a path, a kind and a size.
"""

import json
import sys
from typing import Any

import torch


class Chain(torch.nn.Module):
    example = (128, 128)

    def __init__(self, links: int) -> None:
        super().__init__()
        self.links, self.weights = links, torch.nn.Parameter(torch.eye(128))

    def forward(self, x: Any) -> Any:
        for _ in range(self.links):
            x = x @ self.weights
        return x


class Dense(torch.nn.Module):
    example = (1, 512)

    def __init__(self, rows: int) -> None:
        super().__init__()
        self.rows, self.weights = rows, torch.nn.Parameter(torch.randn(512, 512) / 20)

    def forward(self, x: Any) -> Any:
        return ((x.repeat(self.rows, 1) @ self.weights).tanh() @ self.weights).mean(0)


def main(parent_pid: int) -> None:
    for path, kind, size in map(json.loads, sys.stdin):
        torch.manual_seed(0)
        module: Any = {"chain": Chain, "dense": Dense}[kind](size)
        torch.export.save(torch.export.export(module, (torch.randn(module.example),)), path)
