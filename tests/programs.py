"""A small benchmark program in C, whose calls compute, sleep or poll the clock."""

import shutil
import subprocess

import pytest
from helpers import write

needs_cc = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
CONFIG = {
    "runtime": "command",
    "command": "./bench {model}",
    "metrics": {"latency": {"pattern": r"mean ([\d.]+) ms", "unit": "ms"}},
}
DEFAULTS = {"WORK": 400_000, "CALLS": 200, "SLEEP_US": 0, "POLL_MS": 0, "LOAD_WORK": 1}
SOURCE = r"""
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec * 1e3 + t.tv_nsec / 1e6;
}
static int by_size(const void *a, const void *b) {
  return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b);
}
static volatile double sink = 1;
static void compute(long steps) {
  double x = sink;
  for (long i = 0; i < steps; i++) x = 1 / (x + 1);
  sink = x;
}
int main(void) {
  static double ms[CALLS];
  double began = now(), sum = 0;
  BEFORE;
  compute(LOAD_WORK);
  printf("load %f ms\n", now() - began);
  clock_t cpu = clock();
  for (int i = 0; i < CALLS; i++) {
    began = now();
    compute(WORK);
    if (SLEEP_US) usleep(SLEEP_US);
    while (now() < began + POLL_MS) {}
    sum += ms[i] = now() - began;
  }
  qsort(ms, CALLS, sizeof(double), by_size);
  printf("mean %f ms\nmedian %f ms\nworst %f ms\n", sum / CALLS, ms[CALLS / 2], ms[CALLS - 1]);
  printf("cpu %f ms\n", (clock() - cpu) * 1e3 / CLOCKS_PER_SEC / CALLS);
}
"""


def source(**settings):
    macros = DEFAULTS | {"BEFORE": ""} | settings
    return "".join(f"#define {name} {value}\n" for name, value in macros.items()) + SOURCE


def built(folder, metrics=None, **settings):
    """Compile the program, and return its config. `metrics` maps each to the word it follows."""
    file = write(f"{folder}/bench.c", source(**settings))
    subprocess.run(["cc", "-O1", file, "-o", file.with_name("bench")], check=True)
    words = metrics or {"latency": "mean"}
    patterns = {name: {"pattern": rf"{word} ([\d.]+) ms"} for name, word in words.items()}
    return CONFIG | {"command": f"{folder}/bench {{model}}", "metrics": patterns}
