"""llama.cpp's llama-bench. It feeds random tokens of its own, and samples none."""

import math
from dataclasses import replace

from compare.parsers import logs
from compare.parsers.parsed import CUT_OFF, Parsed, failed
from compare.tools.tool import Invocation, Tool

MIN_PROMPT_PASSES = 3
TOKENS_PER_STEP = 4  # about as many of a prompt's tokens take the time of one later step


class Program(Tool):
    program, format = "llama-bench", "llama_bench"
    has_profile = False

    def launches(self, invocation: Invocation) -> list[list[str]]:
        """Launch the prompt test and the token test apart, since -d would apply to both."""
        row = invocation.model.generate
        assert row
        prompt, steps = row.prompt_tokens, row.new_tokens - 1
        laps = math.ceil((invocation.iterations or 1) / steps)
        passes = max(MIN_PROMPT_PASSES, (invocation.iterations or 1) * TOKENS_PER_STEP // prompt)
        tests = [
            ["-p", prompt, "-n", 0, "-r", passes],
            ["-p", 0, "-n", steps, "-d", prompt, "-r", laps],
        ]
        return [[*map(str, test), *self.arguments(invocation)] for test in tests]

    def arguments(self, invocation: Invocation) -> list[str]:
        threads = self.build.threads or len(self.build.cpus or ())
        words = ["-m", invocation.prepared.path, "-o", "jsonl"]
        return [*words, *(["-t", str(threads)] if threads else []), *self.extra_options]

    def read(self, output: str) -> Parsed:
        tests = logs.parse(output, self.format)
        if broken := next((each for each in tests if each.error), None):
            return broken
        if len(tests) != 2:
            many = "it ran more than two tests; give each of `extra_options` one value"
            return failed(self.format, many if len(tests) > 2 else CUT_OFF)
        prompt, steps = tests
        of_prompt = {"prompt_ms": prompt.facts["mean_ms"], "passes": prompt.calls}
        return replace(steps, metrics=prompt.metrics | steps.metrics, facts=steps.facts | of_prompt)

    def with_means(self, log: Parsed) -> Parsed:
        means = {"first_token": log.facts["prompt_ms"], "next_token": log.facts["mean_ms"]}
        return replace(log, metrics=log.metrics | {name: float(ms) for name, ms in means.items()})

    def timed_ms(self, log: Parsed) -> float:
        """Return the time of the shorter test."""
        prompt_ms, step_ms = (float(log.facts[name]) for name in ("prompt_ms", "mean_ms"))
        return min(prompt_ms * float(log.facts["passes"]), step_ms * log.calls)
