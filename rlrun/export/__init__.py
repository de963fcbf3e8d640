"""A policy as one ONNX graph, from raw observations to the env's actions."""
