"""Decides whether a package such as onnxruntime-genai stands for its engine or for its runtime."""

from collections.abc import Mapping
from dataclasses import replace

from compare.config.builds import Config
from compare.records.jobs import Role
from compare.worker.registry import KINDS
from compare.workflows.run.baseline import Stored
from compare.workflows.run.listing import entries_of
from compare.workflows.run.request import RunRequest


def with_runtimes_settled(
    request: RunRequest, configs: dict[Role, Config], stored: Mapping[Role, Stored]
) -> dict[Role, Config]:
    """If no model generates, use the plain runtime that an engine's package depends on."""
    plain = {
        role: replace(config, build=replace(config.build, runtime=runtime))
        for role, config in configs.items()
        if config.is_runtime_guessed and (runtime := KINDS[config.build.runtime].engine_of)
    }
    if not plain:
        return configs
    rows = [e.keys.generate for side in entries_of(request, configs).values() for e in side]
    generates = any(rows) or any(m.generate for s in stored.values() for m in s.models.values())
    return configs if generates else configs | plain
