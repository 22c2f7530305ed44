"""What the user gives under `auto` holds or is refused by name, and what was tuned for PPO is left out."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from sparring.base.errors import SparringError
from sparring.settings.load import load_settings
from sparring.settings.structure import to_plain
from sparring.training import auto
from support.odd_player import make_spec

SHARED = {"batch_size": 10, "buffer_size": 100, "learning_rate": 3e-4, "learning_rate_schedule": "linear"}
NETWORK = {"normalize": False, "hidden_units": 64, "memory": {"memory_size": 32}}
PPO = {"trainer_type": "auto", "hyperparameters": SHARED | {"beta": 0.01}, "network_settings": NETWORK}
VECTOR = make_spec([(4,)], 2)


def chosen(block, typed=None, spec=VECTOR, defaults=None, **options):
    """Chooses twice: from the settings as they were read, and as a job or a written file hands them on."""
    read = load_settings({"default_settings": defaults, "behaviors": {"A": block}}, overrides=typed, **options)
    first, second = (auto.choose(each.behaviors["A"], spec, False) for each in (read, load_settings(to_plain(read))))
    assert first == second
    return first.settings


@pytest.mark.parametrize("trying", [False, True])
def test_typed_values_hold_over_a_ppo_file(trying):
    typed = {"hyperparameters.learning_rate": 0.00123, "hyperparameters.n_step": 3, "time_horizon": 7}
    typed |= {"network_settings.hidden_units": 24, "network_settings.memory.memory_size": 16}
    settings = chosen(PPO, typed, trying=trying)
    numbers, network = settings.hyperparameters, settings.network_settings
    assert (numbers.learning_rate, numbers.n_step, settings.time_horizon) == (0.00123, 3, 7)
    assert (network.hidden_units, network.memory.memory_size, network.normalize) == (24, 16, True)
    assert (numbers.batch_size, numbers.learning_rate_schedule) == (256, "constant") and numbers.buffer_size > 10**5


@pytest.mark.parametrize("numbers", [SHARED, {"buffer_size": 2048}, {"tau": 0.005, "init_entcoef": 0.5}])
@pytest.mark.parametrize("in_defaults", [False, True])
def test_a_file_for_another_trainer_trains_as_a_bare_one(numbers, in_defaults, caplog):
    bare = {"trainer_type": "auto"}
    own, defaults = PPO | {"hyperparameters": numbers}, None
    if in_defaults:
        own, defaults = bare | {"hyperparameters": numbers}, bare | {"network_settings": {"hidden_units": 9}}
    assert chosen(own, defaults=defaults) == chosen(bare)
    assert f"leaves out {', '.join(numbers)}" in caplog.text


def test_the_memory_of_a_ppo_file_stays_where_traces_cannot_serve():
    assert chosen(PPO, spec=make_spec([(3, 8, 8)], 2)).network_settings.memory


@pytest.mark.parametrize(
    ("numbers", "typed"),
    [
        ({"replay_size": 5000}, {}),
        ({"buffer_size": 5000, "n_step": 3}, {}),
        ({}, {"hyperparameters.buffer_size": 5000}),
        (SHARED, {"hyperparameters.replay_size": 5000}),
    ],
)
def test_the_replay_can_be_given_a_size(numbers, typed):
    assert chosen({"trainer_type": "auto", "hyperparameters": numbers}, typed).hyperparameters.buffer_size == 5000


@pytest.mark.parametrize(
    ("block", "typed", "key"),
    [
        (PPO, {"hyperparameters.beta": 0.1}, "--set: hyperparameters.beta"),
        ({"trainer_type": "auto"}, {"hyperparameters": {"lambd": 0.9}}, "--set: hyperparameters.lambd"),
        (PPO, {"hyperparameters.buffer_size": 4096}, "--set: hyperparameters.buffer_size"),
        (PPO, {"self_play.window": 3}, "--set: self_play.window"),
        (PPO | {"trainer_type": "dac"}, {}, "buffer_size: for PPO"),
        (PPO | {"hyperparameters": SHARED | {"beta": 0.01, "n_step": 3}}, {}, "buffer_size: for PPO"),
        ({"trainer_type": "ppo", "hyperparameters": SHARED}, {"trainer_type": "dac"}, "buffer_size: for PPO"),
    ],
)
def test_what_cannot_hold_is_refused_by_name(block, typed, key):
    with pytest.raises(SparringError, match=key):
        load_settings({"behaviors": {"A": block}}, overrides=typed)


def test_dac_does_not_inherit_the_buffer_size_of_ppo():
    defaults = {"trainer_type": "ppo", "hyperparameters": SHARED}
    settings = load_settings({"default_settings": defaults, "behaviors": {"A": {"trainer_type": "dac"}}})
    assert settings.behaviors["A"].hyperparameters.buffer_size == 1_000_000


def test_the_replay_is_saved_however_wide_its_rows_are():
    assert chosen({"trainer_type": "auto"}, spec=make_spec([(3, 84, 84)], 2)).hyperparameters.save_replay_buffer


BLOCKS = st.fixed_dictionaries(
    {},
    optional={
        "trainer_type": st.sampled_from(["auto", "dac", "ppo", "sac", "poca"]),
        "hyperparameters": st.sampled_from([{"batch_size": 64}, {"buffer_size": 4096}]),
        "network_settings": st.sampled_from([{"hidden_units": 9}, {"memory": {}}]),
        "reward_signals": st.sampled_from([{"curiosity": {}}, {"rnd": {}, "extrinsic": {"gamma": 0.9}}]),
        "stop": st.just({"minutes": 3}),
    },
)


@given(BLOCKS, BLOCKS)
@example({}, {"trainer_type": "dac", "reward_signals": {"curiosity": {}}})
def test_a_run_reads_its_own_configuration_as_it_trained(defaults, own):
    settings = load_settings({"default_settings": defaults, "behaviors": {"A": own}})
    trained = settings.behaviors["A"]
    if trained.trainer_type == "auto":
        trained = auto.choose(trained, VECTOR, False).settings
    written = to_plain(settings) | {"behaviors": {"A": to_plain(trained)}}
    assert load_settings(written).behaviors["A"] == trained
    for block in (written["default_settings"], written["behaviors"]["A"]):
        block.pop("rewards", None)  # Release 0.4.0 did not write it.
    assert load_settings(written).behaviors["A"] == trained
