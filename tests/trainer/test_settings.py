import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from sparring.base.errors import SparringError
from sparring.cli import arguments, learn, tools
from sparring.settings.flags import FLAGS
from sparring.settings.load import describe_changes, load_settings
from sparring.settings.structure import to_plain
from support.runs import call
from support.samples import SAMPLES, needs_samples

CLEAN = """behaviors:
  Ball:
    trainer_type: sac
    hyperparameters:
      learning_rate: 0.0003
      save_replay_buffer: false
    max_steps: 500000
    init_path: 'old\\new\\b.pt'
"""


def load(text, encoding="utf-8"):
    Path("config.yaml").write_bytes(text.encode(encoding))
    return load_settings(Path("config.yaml"))


def from_flags(*argv):
    return learn.read_settings(learn.build_parser().parse_args(argv))


@pytest.mark.parametrize(
    ("old", "new", "encoding"),
    [
        ("", "", "utf-8-sig"),
        ("\n", "\r\n", "utf-16"),
        ("  Ball:", "  # Größe\n  Ball:  # für später", "cp1252"),
        ("500000", "5e5", "utf-8"),
        ("500000", '"5.0E+5"', "utf-8"),
        ("0.0003", "3e-4", "utf-8"),
        ("false", '"False"', "utf-8"),
        ("sac", "SAC", "utf-8"),
        ("'", '"', "utf-8"),
        (": 500000", ":\t500000", "utf-8"),
        (": 500000", ":\xa0500000\t# steps", "utf-8"),
        ("  ", "\xa0\xa0", "utf-8"),
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(old, new, encoding):
    assert load(CLEAN.replace(old, new), encoding) == load(CLEAN)


@pytest.mark.parametrize("written", ['"a\tb: \xa0c"', "'a\tb: \xa0c'", "a\xa0b"])
def test_tabs_and_no_break_spaces_inside_a_name_or_value_are_kept(written):
    settings = load(f"behaviors:\n  {written}:\n    init_path:\t{written}\n")
    meant = written.strip("'\"")
    assert {name: each.init_path for name, each in settings.behaviors.items()} == {meant: meant}


def test_all_mistakes_are_reported_at_once_with_their_lines():
    text = """behaviors:
  Ball:
    batch_size: 64
    max_step: 5
    hyperparameters:
      lambd: 0,95
      num_epoch: 0
    time_horizon: 5
    time_horizon: 6
  Other:
    hyperparameters: {buffer_size: 10}
"""
    with pytest.raises(SparringError) as caught:
        load(text)
    expected = [
        (3, "belongs under"),
        (4, "Did you mean 'max_steps'"),
        (6, "Use a point"),
        (7, "1 or more"),
        (9, "also on line 8"),
        (11, "smaller than batch_size"),
    ]
    for line, (number, fix) in zip(str(caught.value).splitlines()[1:], expected, strict=True):
        assert f"config.yaml, line {number}: behaviors." in line and fix in line


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("behaviors:\n\tBall: {}", "line 2.*tab"),
        ("", "empty"),
        ("behaviors: {B: {network_settings: {hidden_units: '256, 128'}}}", r"Write \[256, 128\]"),
        ("behaviors:\n  Ball:\n  max_steps: 5", "Indent this under a Behavior Name"),
        ("a: " + "[" * 5000, "nests over 32"),
        ("#" * 300_000, "over 256 KB"),
        ("a0: &a0 [1, 1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(28)), "aliases"),
        ("debug: !!python/object/apply:os.mkdir [ran]", "expected true or false"),
        ("checkpoint_settings: {run_id: ../up}", "not a folder inside"),
        (
            "behaviors: {Ball: {}}\nenvironment_parameters: {p: {curriculum: [{name: a, value: 1, "
            "completion_criteria: {behavior: Bal}}, {name: b, value: 2}]}}",
            "Did you mean 'Ball'",
        ),
    ],
    ids=range(10),
)
def test_what_is_refused(text, message):
    with pytest.raises(SparringError, match=message):
        load(text)
    assert not Path("ran").exists()


def test_keys_that_ml_agents_ignores_only_warn(caplog):
    assert (
        load("behaviors: {B: {network_settings: {hiden_units: 5}}}").behaviors["B"].network_settings.hidden_units == 128
    )
    assert "Did you mean 'hidden_units'" in caplog.text


def test_what_is_seldom_meant_warns(caplog):
    settings = load(
        'behaviors: {B: {hyperparameters: {learning_rate: 3e4}, reward_signals: {rnd: {}}, init_path: "C:\\Users\\a"}}'
    )
    assert settings.behaviors["B"].init_path == "C:\\Users\\a"
    assert "30000 is far too high" in caplog.text and "the game's own reward is ignored" in caplog.text


def test_flags_beat_the_file_and_can_be_shortened():
    load("default_settings: {}\nenv_settings: {seed: 5, num_envs: 3, env_path: a}\nengine_settings: {width: 9}")
    settings = from_flags(
        "config.yaml",
        "--seed=-1",
        "--num-env",
        "2",
        "--run",
        "007",
        "--deterministic",
        "--b",
        "7",
        "--env-args",
        "--resume",
        "x",
    )
    env = settings.env_settings
    assert (env.seed, env.num_envs, env.base_port, env.env_args, settings.engine_settings.width) == (
        -1,
        2,
        7,
        ("--resume", "x"),
        9,
    )
    assert (settings.checkpoint_settings.run_id, settings.checkpoint_settings.resume) == ("007", False)
    assert settings.for_behavior("Unlisted").network_settings.deterministic


def test_deterministic_reaches_every_listed_behavior_and_what_a_job_is_handed():
    load("behaviors: {A: {trainer_type: auto}, B: {network_settings: {deterministic: false}}, C: null}")
    settings = load_settings(to_plain(from_flags("config.yaml", "--deterministic")))
    assert [each.network_settings.deterministic for each in settings.behaviors.values()] == [True] * 3
    assert settings.find_behavior("Unlisted") is None


def test_wrong_flags_name_the_fix():
    assert call(learn.main, ["--num-envs", "two"]) == (
        1,
        "[WARNING] No configuration was given, so every behavior uses the default PPO settings. Try --auto.\n[ERROR] "
        "--num-envs: expected a number, but found 'two'.\n",
    )
    assert "Did you mean '--run-id'?" in call(learn.main, ["--run_id=a"]).text
    code, text = call(learn.main, ["--cpu"])
    assert code == 2 and "Use --torch-device cpu" in text


def test_help_and_mistakes_come_before_torch():
    Path("config.yaml").write_text("behaviours: {}")
    script = """import sys
from sparring.cli import arguments, learn, tools
for argv in [["--help"], ["config.yaml"], ["--env", "none"], ["check", "config.yaml"]]:
    try:
        (tools if "check" in argv else learn).main(argv)
    except SystemExit as stop:
        print("exit", stop.code)
assert "torch" not in sys.modules"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert [line for line in output.splitlines() if line.startswith("exit")] == ["exit 0", "exit 1", "exit 1", "exit 1"]


def test_check_prints_settings_that_read_back():
    settings = load(CLEAN)
    assert call(tools.main, ["check", "config.yaml"]) == (0, "config.yaml is fine. It has settings for 'Ball'.\n")
    assert json.loads(call(tools.main, ["check", "config.yaml", "--json"]).text) == to_plain(settings)
    assert load(call(tools.main, ["check", "config.yaml", "--yaml"]).text) == settings


def test_the_flat_format_converts():
    old = """
default:
    trainer: ppo
    batch_size: 64
    tau: 0.1
    max_steps: 5.0e5
    memory_size: 32
    sequence_length: 8
    use_recurrent: false
    learning_rate_schedule: constant
    reward_signals: {extrinsic: {gamma: 0.9}}
Hall:
    use_recurrent: true
    hidden_units: 8
    reward_signals: {curiosity: {encoding_size: 7}}
    self_play: {play_against_current_self_ratio: 0.1}
Slow: {trainer: sac}
"""
    new = """
behaviors:
  Hall:
    hyperparameters: {batch_size: 64, learning_rate_schedule: constant}
    network_settings: {hidden_units: 8, memory: {memory_size: 32, sequence_length: 8}}
    reward_signals: {curiosity: {network_settings: {hidden_units: 7}}}
    self_play: {play_against_latest_model_ratio: 0.1}
  Slow:
    trainer_type: sac
    hyperparameters: {batch_size: 64, tau: 0.1}
    reward_signals: {extrinsic: {gamma: 0.9}}
"""
    converted = load(old)
    assert (
        converted.behaviors == load(new).behaviors and converted.for_behavior("Other").hyperparameters.batch_size == 64
    )
    oldest = load(
        "Brain: {trainer: ppo, gamma: 0.8, use_curiosity: true, curiosity_strength: 0.05, curiosity_enc_size: 9}"
    )
    curious = "{extrinsic: {gamma: 0.8}, curiosity: {gamma: 0.8, strength: 0.05, network_settings: {hidden_units: 9}}}"
    assert oldest == load(f"behaviors: {{Brain: {{reward_signals: {curious}}}}}")


def test_old_curricula_and_samplers_convert():
    old = """behaviors: {B: {}}
curriculum: {B: {measure: progress, thresholds: [0.5], parameters: {wall: [1, 2], mass: [3, 4]}}}
parameter_randomization: {resampling-interval: 5, mass: {sampler-type: uniform, min_value: 2, max_value: 6}}"""
    new = """behaviors: {B: {}}
environment_parameters:
  wall:
    curriculum:
      - {name: Lesson0, value: 1, completion_criteria:
          {behavior: B, measure: progress, threshold: 0.5, min_lesson_length: 1, signal_smoothing: false}}
      - {name: Lesson1, value: 2}
  mass: {sampler_type: uniform, sampler_parameters: {min_value: 2, max_value: 6}}"""
    assert load(old) == load(new)


def differences(ours, theirs, path=""):
    """Keys that only Sparring has do not count."""
    if isinstance(theirs, list) and isinstance(ours, list) and len(ours) == len(theirs):
        ours, theirs = dict(enumerate(ours)), dict(enumerate(theirs))
    if isinstance(theirs, dict) and isinstance(ours, dict):
        return [found for key in theirs for found in differences(ours.get(key, "absent"), theirs[key], f"{path}.{key}")]
    return [] if ours == theirs else [(path, ours, theirs)]


@needs_samples
@pytest.mark.parametrize("number", [f"{each:02}" for each in sorted({*range(9, 64, 2), 20} - {17, 29, 39})])
def test_users_files_resolve_as_in_ml_agents(number):
    resolved = SAMPLES / "configs" / "users" / f"{number}.resolved.json"
    theirs = json.loads(resolved.read_text())
    if number in ("53", "55", "59"):  # Runs wrote these files, so how those launches started is not obeyed again.
        theirs["checkpoint_settings"] |= {"force": False, "resume": False, "inference": False, "initialize_from": None}
    found = differences(to_plain(load_settings(resolved.with_name(f"{number}.yaml"))), theirs)
    # ML-Agents reads a lesson named Off as the truth value.
    assert [each[1:] for each in found] == ([("Off", "False")] * len(found) if number == "35" else [])


@needs_samples
def test_the_other_users_files_convert_or_say_what_is_wrong():
    folder = SAMPLES / "configs" / "users"
    assert len(list(folder.glob("*.yaml"))) == 34
    for number in ("01", "03", "05", "07"):
        written, settings = (
            yaml.safe_load((folder / f"{number}.yaml").read_bytes()),
            load_settings(folder / f"{number}.yaml"),
        )
        for name, own in written.items():
            old, new = written.get("default", {}) | own, settings.for_behavior(name)
            assert (new.hyperparameters.batch_size, new.max_steps) == (old["batch_size"], float(old["max_steps"]))
            assert (new.network_settings.hidden_units, bool(new.network_settings.memory)) == (
                old["hidden_units"],
                old["use_recurrent"],
            )
    assert load_settings(folder / "50.yaml").behaviors
    for number, fix in {"17": "Raise batch_size", "29": "one of auto, ppo, sac, poca", "39": "belongs under"}.items():
        with pytest.raises(SparringError, match=rf"{number}\.yaml, line \d+: .*{fix}"):
            load_settings(folder / f"{number}.yaml")


def test_every_flag_that_mlagents_lacks_is_known_as_added():
    """Otherwise it could make an abbreviation in someone's script ambiguous."""
    of_mlagents = """env_path env_args base_port num_envs num_areas timeout_wait seed max_lifetime_restarts
        restarts_rate_limit_n restarts_rate_limit_period_s width height quality_level time_scale target_frame_rate
        capture_frame_rate no_graphics no_graphics_monitor run_id initialize_from load_model resume force train_model
        inference results_dir device"""
    assert set(FLAGS) - set(of_mlagents.split()) == set(FLAGS) & set(" ".join(arguments._ADDED).split())


def test_start_up_shows_what_differs_from_the_defaults_and_reads_back_the_same():
    written = """behaviors: {A: {trainer_type: sac, max_steps: 500000, hyperparameters: {tau: 0.1, batch_size: 128},
        self_play: {save_steps: 7}, reward_signals: {extrinsic: {}, rnd: {strength: 0.5}}}}"""
    settings = load(written).behaviors["A"]
    assert describe_changes(settings).splitlines() == [
        "trainer_type: sac",
        "hyperparameters: {tau: 0.1}",
        "reward_signals: {extrinsic: {}, rnd: {strength: 0.5}}",
        "self_play: {save_steps: 7}",
    ]
    assert load_settings({"default_settings": yaml.safe_load(describe_changes(settings))}).default_settings == settings


def test_a_huge_file_that_begins_as_a_runs_own_is_refused_unread():
    with Path("huge.yaml").open("wb") as file:
        file.write(b"default_settings: {}\n")
        file.truncate(2**23)
    with pytest.raises(SparringError, match=r"huge\.yaml is over 4,096 KB"):
        load_settings(Path("huge.yaml"))


def test_aliases_of_a_long_text_count_by_its_length():
    Path("long.yaml").write_text(f"a: &a {'x' * 50_000}\nb: [{'*a, ' * 1000}]\n")
    with pytest.raises(SparringError, match=r"long\.yaml: its aliases"):
        load_settings(Path("long.yaml"))
