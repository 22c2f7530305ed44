"""Networks as ONNX graphs: exported for Unity, and run by ONNX Runtime to speed up acting and gradient steps."""
