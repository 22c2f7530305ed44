"""Every kind of network, as a game's sensors and the `network_settings` that go with them."""

NETWORKS = {
    "vectors": ([[3], [2]], {"normalize": True}),
    "memory": ([[3]], {"memory": {"sequence_length": 4, "memory_size": 8}}),
    "entities": ([[3], [4, 2]], {}),
    "goal": ([[3], [[2], "goal"]], {"num_layers": 2}),
    **{name: ([[3]], {"activation": name}) for name in ("relu", "leaky_relu", "elu", "tanh", "gelu")},
    **{
        kind: ([[[2, side, side + 3], "png"]], {"vis_encode_type": kind})
        for kind, side in {"simple": 22, "nature_cnn": 37, "resnet": 15, "match3": 5, "fully_connected": 2}.items()
    },
}

# Those in Unity's sample models, and LeakyRelu, which its models with a `simple` image encoder have.
OPERATORS = """Add Clip Concat Constant Div Exp Gemm Identity Mul Sigmoid Sub ArgMax Log Multinomial RandomNormalLike
Slice Softmax Conv LeakyRelu Relu Reshape LSTM Squeeze Transpose Cast Less MatMul Pow ReduceMean ReduceSum Sqrt
Unsqueeze"""
KNOWN_SAFE = set(OPERATORS.split())
