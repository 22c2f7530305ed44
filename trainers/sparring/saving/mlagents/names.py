"""From the names of ML-Agents' tensors to those of `Learner.learned`. The layers' shapes are the same."""

import re
from collections.abc import Mapping

from sparring.base.state import Weights

# Each module of a checkpoint, and what its keys begin with here.
PARTS = {
    "Policy": "actor",
    "Optimizer:critic": "critic",
    "Optimizer:q_network": "",
    "Optimizer:value_network": "value",
    "Optimizer:target_network": "target",
    "Module:Curiosity": "curiosity",
    "Module:RND-pred": "rnd.predictor",
    "Module:RND-target": "rnd.target",
    "Module:GAIL": "gail",
}

# Applied in order, each to the result of the one before.
_RULES = [
    (r"^\.(q[12])_network", r"\1"),
    (r"^(curiosity|gail)\.(_state_encoder|encoder)\.", r"\1.features.body."),
    (r"\.(network_body|_encoder)\.", ".body."),
    (r"^actor\.value_heads\.", "critic.value_heads."),
    (r"\.value_heads\.value_heads\.", ".heads."),
    (r"\.action_model\._continuous_distribution\.mu\.", ".head.mean."),
    (r"\.action_model\._continuous_distribution\.log_sigma$", ".head.log_std"),
    (r"\.action_model\._continuous_distribution\.log_sigma\.", ".head.log_std_layer."),
    (r"\.action_model\._discrete_distribution\.", ".head."),
    (r"\.body\.observation_encoder\.processors\.(\d+)\.normalizer\.", r".normalizer.\1."),
    (r"\.normalization_steps$", ".count"),
    (r"\.running_mean$", ".mean"),
    (r"\.running_variance$", ".squares"),
    (r"\.observation_encoder\.x_self_encoder\.seq_layers\.0\.", ".encoder.entities.own."),
    (r"\.observation_encoder\.rsa\.", ".encoder.entities.attention."),
    (r"\.observation_encoder\.processors\.", ".encoder.sensors."),
    (r"\.(conv_layers|sequential)\.", "."),
    (r"(\.sensors\.\d+\.\d+)\.layers\.1\.", r"\1.first."),
    (r"(\.sensors\.\d+\.\d+)\.layers\.3\.", r"\1.second."),
    (r"\._body_endoder\.layers\.\d+\.hypernet\.5\.", ".hyper.weights."),
    (r"\._body_endoder\.layers\.\d+\.hypernet\.(\d)\.", lambda match: f".hyper.hidden.layers.{int(match[1]) // 2}."),
    (
        r"\.(?:_body_endoder|linear_encoder)\.(?:seq_)?layers\.(\d+)\.",
        lambda match: f".hidden.layers.{int(match[1]) // 2}.",
    ),
    (r"\.lstm\.lstm\.", ".memory.lstm."),
    (r"\.fc_q\.", ".query."),
    (r"\.fc_k\.", ".key."),
    (r"\.fc_v\.", ".value."),
    (r"\.fc_out\.", ".output."),
    (r"\.obs_encoder\.self_ent_encoder\.seq_layers\.0\.", ".observing."),
    (r"\.obs_action_encoder\.self_ent_encoder\.seq_layers\.0\.", ".acting."),
    (r"\.self_attn\.", ".attention."),
    (r"\._current_max_agents$", ".largest_group"),
    (r"\.inverse_model_action_encoding\.0\.seq_layers\.", ".inverse_model.0.layers."),
    (r"\.forward_model_next_state_prediction\.", ".forward_model."),
    (r"\.forward_model\.0\.seq_layers\.", ".forward_model.0.layers."),
    (r"\._estimator\.0\.", ".judge."),
    (r"\._z_sigma$", ".bottleneck.std"),
    (r"\._beta$", ".bottleneck.beta"),
    (r"\._z_mu_layer\.", ".bottleneck.mean."),
]
_ALIAS = re.compile(r"(?<!observation_encoder)\.processors\.")


def rename_module(part: str, weights: Mapping[str, object]) -> Weights:
    """Returns one ML-Agents module's weights under Sparring's names.

    They stay in the module's own order, which its optimizer goes by. Second names for the same tensor are dropped.
    """
    keys = {key: f"{part}.{key}" for key in weights if not _ALIAS.search(f".{key}")}
    for pattern, replacement in _RULES:
        keys = {key: re.sub(pattern, replacement, name) for key, name in keys.items()}  # type: ignore[call-overload]
    names = list(keys.values())
    is_group_critic = any(name.endswith(".largest_group") for name in names)
    renamed = {}
    for key, name in keys.items():
        name = _by_neighbours(name, names)
        renamed[name.replace("critic.body.", "critic.") if is_group_critic else name] = weights[key]
    return renamed  # type: ignore[return-value]


def _by_neighbours(name: str, names: list[str]) -> str:
    """Translates the names that depend on what else the network has."""
    if match := re.fullmatch(r"(.*\.sensors\.\d+\.)dense\.(0\.)?(\w+)", name):
        convolutions = sum(bool(re.fullmatch(rf"{re.escape(match[1])}\d+\.weight", each)) for each in names)
        # Here the dense layer follows the convolutions, their activations and a Flatten. Only resnet's has no `0`.
        return f"{match[1]}{2 * convolutions + 1 if match[2] else 14}.{match[3]}"
    if match := re.fullmatch(r"(.*)\.sensors\.\d+\.self_ent_encoder\.seq_layers\.0\.(\w+)", name):
        lists = [each for each in names if re.fullmatch(rf"{re.escape(match[1])}\..*self_ent_.*\.{match[2]}", each)]
        return f"{match[1]}.entities.lists.{lists.index(name)}.{match[2]}"
    if (match := re.fullmatch(r"(.*)\.hidden\.layers\.\d+\.bias", name)) and f"{name[:-4]}weight" not in names:
        return f"{match[1]}.hyper.bias"
    return name
