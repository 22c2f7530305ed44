"""The digest by which a stored search knows that it is resumed with the same settings."""

import hashlib
from typing import Any

import attrs

from sparring.saving.migrations.format_4 import count_as_stored
from sparring.settings.behavior import AutoSettings
from sparring.settings.load import changed_keys, to_yaml
from sparring.settings.parameters import Sampler
from sparring.settings.run import RunSettings, SearchRange
from sparring.settings.structure import to_plain

_FIRST_KEYS = {
    "Hyperparameters": "batch_size buffer_size learning_rate learning_rate_schedule",
    "OnPolicySettings": "batch_size buffer_size learning_rate learning_rate_schedule beta epsilon lambd num_epoch "
    "beta_schedule epsilon_schedule init_std normalize_rewards target_kl",
    "PPOSettings": "batch_size buffer_size learning_rate learning_rate_schedule beta epsilon lambd num_epoch "
    "beta_schedule epsilon_schedule init_std normalize_rewards target_kl shared_critic",
    "POCASettings": "batch_size buffer_size learning_rate learning_rate_schedule beta epsilon lambd num_epoch "
    "beta_schedule epsilon_schedule init_std normalize_rewards target_kl",
    "SACSettings": "learning_rate batch_size buffer_size learning_rate_schedule buffer_init_steps tau "
    "steps_per_update save_replay_buffer init_entcoef reward_signal_steps_per_update",
    "DACSettings": "batch_size buffer_size learning_rate learning_rate_schedule buffer_init_steps steps_per_update "
    "n_step tau temperature critic_units save_replay_buffer demo_path",
    "MemorySettings": "sequence_length memory_size",
    "NetworkSettings": "normalize normalize_all hidden_units num_layers vis_encode_type memory goal_conditioning_type "
    "deterministic activation layer_norm encoders scrambled_images",
    "RewardSettings": "gamma strength network_settings",
    "LearnedRewardSettings": "gamma strength network_settings learning_rate encoding_size",
    "RNDSettings": "gamma strength network_settings encoding_size learning_rate",
    "GAILSettings": "gamma strength network_settings learning_rate encoding_size use_actions use_vail demo_path",
    "CloningSettings": "demo_path steps strength samples_per_update num_epoch batch_size",
    "SelfPlaySettings": "save_steps team_change swap_steps window play_against_latest_model_ratio initial_elo",
    "StopSettings": "reward minutes patience",
    "ListChange": "inserted removed",
    "SensorChange": "inserted removed was new tags frames",
    "TransferSettings": "sensors continuous_actions branches choices",
    "BehaviorSettings": "trainer_type hyperparameters checkpoint_interval network_settings reward_signals init_path "
    "transfer keep_checkpoints even_checkpoints max_steps time_horizon summary_freq threaded "
    "self_play behavioral_cloning stop",
    "Constant": "seed value",
    "Uniform": "seed min_value max_value",
    "Gaussian": "seed mean st_dev",
    "MultiRangeUniform": "seed intervals",
    "CompletionCriteria": "behavior measure statistic min_lesson_length signal_smoothing threshold require_reset",
    "Lesson": "value name completion_criteria",
    "ParameterSettings": "curriculum",
    "SearchRange": "low high log choices",
}
"""Each class's keys as of 0.3.0, in order. Stored digests cover them, so never add to it or reorder it."""


def fingerprint(
    trial: RunSettings, ranges: dict[str, SearchRange], behavior: str | None, stored: dict[str, Any] | None = None
) -> str:
    """Returns a digest of all that decides a trial's score. Ports, machines and the number of trials do not.

    A setting that is newer than 0.3.0 counts only if it differs from its default, so that adding one locks no search.
    With a search's `stored` configuration, it is the digest that format 4 gave.
    """
    env = trial.env_settings
    game = [env.env_path, env.env_args, env.num_envs, env.seed, trial.checkpoint_settings.initialize_from]
    parts = [trial.default_settings, trial.behaviors, trial.environment_parameters, ranges, behavior, game]
    counted = _counted(parts)
    if stored:
        count_as_stored(counted[0], stored.get("default_settings"))
        for name, block in counted[1].items():
            count_as_stored(block, stored["behaviors"].get(name))
    return hashlib.sha256(to_yaml(counted).encode()).hexdigest()


def _counted(value: Any) -> Any:
    """Returns settings as plain data, with only the keys that count."""
    if isinstance(value, dict):
        return {key: _counted(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_counted(each) for each in value]
    if isinstance(value, AutoSettings) or not attrs.has(type(value)):
        return to_plain(value)
    # A plug-in's class has all its own keys counted, in its own order.
    built_in = next(kind for kind in type(value).__mro__ if kind.__module__.startswith("sparring."))
    first = _FIRST_KEYS.get(built_in.__name__, "").split()
    keys = [*(first if built_in is type(value) else ()), *attrs.fields_dict(type(value))]
    left_out = attrs.fields_dict(built_in).keys() - first - changed_keys(value).keys()
    plain = {key: _counted(getattr(value, key)) for key in keys if key not in left_out}
    return to_plain(value) | {"sampler_parameters": plain} if isinstance(value, Sampler) else plain
