"""Keeps the runtimes and the model hub's client from reporting home."""

import os

SWITCHES = {
    "ORT_DISABLE_TELEMETRY": "1",
    "OPENVINO_TELEMETRY_OPTOUT": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}

# Older openvino-telemetry honours only CI. That changes how other programs behave, so it is
# set for our children, where the runtimes are imported, and not for the caller's process.
CHILD_SWITCHES = {**SWITCHES, "CI": "true"}


def switch_off() -> None:
    os.environ.update(SWITCHES)
