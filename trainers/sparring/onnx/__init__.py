"""Networks as ONNX graphs: for Unity, for acting, and for gradient steps."""
