"""Where libraries, services and schedulers differ from what one would assume."""

import sys

from sparring.onnx import runtime
from support.runs import RUN, learn, tiny, tool


def test_training_goes_on_where_onnx_runtime_cannot_load(monkeypatch, request):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    runtime.load_runtime.cache_clear()
    request.addfinalizer(runtime.load_runtime.cache_clear)
    assert learn(tiny(), plan={}).count("WARNING") == 1
    assert "cannot be played without ONNX Runtime" in tool("eval", RUN / "Odd.onnx", code=1)
