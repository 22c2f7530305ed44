"""The tools that list and compare runs read a configuration within the same limits as `learn`."""

from pathlib import Path

import pytest
import yaml

from sparring.settings.load import load_settings, to_yaml
from sparring.settings.yaml_file import read_plain
from sparring.tools.experiments.records import stored_settings

ALIASES = "a0: &a0 {x: 1}\n" + "".join(f"a{n}: &a{n} {{x: *a{n - 1}, y: *a{n - 1}}}\n" for n in range(1, 30))


def test_a_runs_file_reads_as_yaml_has_it():
    env = {"env_path": "practice:Grid", "env_args": ["7", "1e5", "true", "no"]}
    text = to_yaml(load_settings({"behaviors": {"7": {"max_steps": "5e5"}}, "env_settings": env}))
    Path("configuration.yaml").write_text(text)
    assert repr(read_plain(Path("configuration.yaml"))) == repr(yaml.safe_load(text))
    assert stored_settings(Path())["behaviors.7.max_steps"] == 500_000


@pytest.mark.parametrize(("start", "cause"), [(ALIASES, "aliases"), ("#" * 5_000_000, "KB")], ids=["aliases", "size"])
def test_a_file_past_a_limit_is_named_and_gives_no_settings(start, cause, caplog):
    Path("configuration.yaml").write_text(f"{start}\nbehaviors: {{A: {{max_steps: 5}}}}")
    assert stored_settings(Path()) == {}
    assert "configuration.yaml" in caplog.text and cause in caplog.text
