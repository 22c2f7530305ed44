"""The actor as an ONNX file that Unity runs."""
