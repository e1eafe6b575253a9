"""Watches the ONNX Runtime and OpenVINO models that a user's own code loads and runs."""
