"""The ONNX files that Unity runs: writing an actor or a foreign model as one, in operators that its engines have."""
