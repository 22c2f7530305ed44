"""Gradient steps, replayed by ONNX Runtime or as a CUDA graph where that pays, and otherwise computed by torch."""
