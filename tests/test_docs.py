import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import sparring_envs
import write_settings_page
from sparring.settings.load import load_settings
from sparring_envs.practice.catalog import GAMES
from support.runs import RUN, learn, tiny
from support.samples import ROOT

PAGES = {path.stem: path.read_text("utf-8") for path in (ROOT / "README.md", *ROOT.glob("docs/*.md"))}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page], re.DOTALL)


def test_the_settings_page_is_current():
    assert PAGES["settings"] == write_settings_page.page()


def test_the_manual_names_the_public_surface_and_every_game():
    assert [name for name in sparring_envs.__all__ if f"`{name}`" not in PAGES["python-api"]] == []
    assert [
        game for game in GAMES if f"`{game}`" not in PAGES["guide"] or not (ROOT / f"config/{game}.yaml").exists()
    ] == []


def test_every_example_and_config_loads_without_a_warning(caplog):
    examples = [block for page in PAGES for block in blocks(page, "yaml")]
    for text in examples + [path.read_text() for path in ROOT.glob("config/**/*.yaml")]:
        Path("example.yaml").write_text(text)
        assert load_settings(Path("example.yaml")).behaviors
    assert len(examples) >= 3 and not caplog.text.count("WARNING")


@pytest.mark.parametrize("script", blocks("python-api", "python"), ids=["stepping", "recording"])
def test_the_api_examples_run(script, port):
    script = re.sub(r'("practice:\w+")', rf"\1, base_port={port}", script)
    assert subprocess.run([sys.executable, "-c", script], timeout=60).returncode == 0


def test_the_example_encoder_trains_and_exports():
    Path("my_encoders.py").write_text(blocks("networks", "python")[0])
    network = yaml.safe_load(blocks("networks", "yaml")[0])["behaviors"]["Grid"]["network_settings"]
    learn(tiny(network_settings=network), "--env", "practice:Grid")
    assert b"AveragePool" in (RUN / "Grid.onnx").read_bytes()
