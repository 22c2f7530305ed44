"""The manual against the product: its tables, links, YAML, Python and commands."""

import contextlib
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import sparring
import sparring_envs
from scripts.generate import settings_page
from sparring import plugins
from sparring.cli import learn as learn_command
from sparring.cli import tools
from sparring.settings.load import load_settings
from sparring.settings.schema import config_schema
from sparring_envs.practice.catalog import GAMES, WITH_EXPERT
from support import peer_runs, runs
from support.manual import PAGES, blocks
from support.runs import RUN, learn, tiny
from support.samples import ROOT, UNITY_CONFIGS, needs_samples
from support.side_by_side import free_ports
from support.wine import wine_lacks

# The plug-ins' own tests run theirs.
EXAMPLES = [block for page in PAGES.keys() - {"plug-ins"} for block in blocks(page, "yaml")]
EXAMPLES += [path.read_text() for path in ROOT.glob("config/**/*.yaml")]
SCRIPT = "from mlagents_envs.side_channel.stats_side_channel import StatsSideChannel\n"
SHORTER = {
    "distill": ("--steps", 200, "--episodes", 12),
    "doctor": ("--seconds", 1),
    "export": ("--episodes", 0),
    "skills": ("--episodes", 12),
    "tournament": ("--episodes", 8),
    "tune": ("--trials", 1, "--steps", 600),
    "eval": ("--episodes", 4),
    "explain": ("--episodes", 4),
    "record": ("--episodes", 20),
}


def test_what_is_generated_is_current():
    assert PAGES["settings"] == settings_page.page()
    assert json.loads(settings_page.SCHEMA.read_text()) == config_schema()


def test_the_manual_names_the_public_surface_and_every_game():
    for page, names in (("python-api", [*sparring.__all__, *sparring_envs.__all__]), ("plug-ins", plugins.__all__)):
        assert [name for name in names if f"`{name}`" not in PAGES[page]] == []
    assert all(f"`{game}`" in PAGES["practice"] for game in GAMES)
    assert all((ROOT / f"config/{game}.yaml").exists() for game in WITH_EXPERT)


def test_every_link_leads_somewhere():
    for page, text in PAGES.items():
        assert page == "README" or f"(docs/{page}.md)" in PAGES["README"]
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            assert (ROOT / ("docs" * (page != "README")) / path).exists()
            headings = re.findall(r"^#+ (.*)", PAGES.get(Path(path or page).stem, ""), re.MULTILINE)
            assert not anchor or anchor in [each.lower().replace(",", "").replace(" ", "-") for each in headings], (
                page,
                anchor,
            )


def test_the_links_of_the_changelog_lead_somewhere():
    links = re.findall(r"\]\(docs/([\w-]+)\.md#?([^)]*)\)", (ROOT / "CHANGELOG.md").read_text("utf-8"))
    assert links and all(f"## {anchor.replace('-', ' ')}" in PAGES[page].lower() for page, anchor in links)


def test_the_links_of_the_measurements_lead_somewhere():
    folder = ROOT / "scripts/measure/results"
    text = "".join(page.read_text("utf-8") for page in folder.glob("*.md"))
    links = re.findall(r"\]\((?!http)([^)#]+)", text)
    assert links and [path for path in links if not (folder / path).exists()] == []


def test_every_example_and_config_loads_without_a_warning(caplog):
    for text in EXAMPLES:
        Path("example.yaml").write_text(text)
        settings = load_settings(Path("example.yaml"))
        assert settings.behaviors or settings.default_settings
    assert len(EXAMPLES) > 25 and not caplog.text.count("WARNING")


@pytest.fixture
def validator():
    import jsonschema

    jsonschema.Draft7Validator.check_schema(config_schema())
    return jsonschema.Draft7Validator(config_schema())


needs_jsonschema = wine_lacks("bcryptprimitives.dll, which jsonschema needs")


@needs_jsonschema
def test_the_schema_takes_sound_files_and_marks_mistakes(validator):
    for text in EXAMPLES:
        validator.validate(yaml.safe_load(text))
    for mistake in (
        "max_step: 5",
        "max_steps: many",
        "trainer_type: sac, hyperparameters: {epsilon: 0.2}",
        "hyperparameters: {batch_size: 0}",
        "network_settings: {vis_encode_type: fancy}",
        "reward_signals: {gail: {}}",
    ):
        assert not validator.is_valid(yaml.safe_load(f"behaviors: {{A: {{{mistake}}}}}")), mistake


@needs_samples
@needs_jsonschema
def test_the_schema_takes_unitys_configs(validator):
    for path in UNITY_CONFIGS.values():
        validator.validate(yaml.safe_load(path.read_text()))


@pytest.mark.parametrize("script", blocks("python-api", "python")[:3], ids=["training", "stepping", "recording"])
def test_the_api_examples_run(script, port):
    script = re.sub(r'("practice:\w+")', rf"\1, base_port={port}", script)
    assert subprocess.run([sys.executable, "-c", script], timeout=120).returncode == 0


def test_the_example_encoder_trains_and_exports():
    Path("my_encoders.py").write_text(blocks("networks", "python")[0])
    network = yaml.safe_load(blocks("networks", "yaml")[0])["behaviors"]["Grid"]["network_settings"]
    learn(tiny(network_settings=network), "--env", "practice:Grid")
    assert b"AveragePool" in (RUN / "Grid.onnx").read_bytes()


def lay_out_a_project():
    """What the pages take for granted."""
    shutil.copytree(ROOT / "config", "config")
    shutil.copytree(peer_runs.FOLDER, ".", dirs_exist_ok=True)
    RUN.rename("results/OLD")
    Path("Builds").mkdir()
    Path("script.py").write_text(SCRIPT)
    Path("old.yaml").write_text(yaml.safe_dump(peer_runs.CONFIG, sort_keys=False))
    Path("config.yaml").write_text("default_settings: {trainer_type: auto}")
    Path("dials.yaml").write_text(blocks("guide", "yaml")[0])
    for name, plan in (("MyGame", {"behaviors": {"MyAgent?team=0": {"continuous": 2}}}), ("OldGame", peer_runs.PLAN)):
        Path(f"{name}.json").write_text(json.dumps(plan))
        runs.odd_build(name=f"Builds/{name}", last=f"{name}.json")


def shorten(path, steps):
    config = yaml.safe_load(path.read_text())
    for block in config["behaviors"].values() if "behaviors" in config else [config["default_settings"]]:
        block |= {"max_steps": min(block.get("max_steps", steps), steps), "summary_freq": 100}
    path.write_text(yaml.safe_dump(config, sort_keys=False))


STEPS = {"kart": 7500, "usual": 1500, "slow": 1500}
"""By the run's name, where 300 are too few. A skill needs a snapshot, and `compare` some returns."""


def run_command(program, *words):
    """In this process. A player that dials in stands for the Editor."""
    cut = words.index("--env-args") if "--env-args" in words else len(words)
    words, for_game = words[:cut], words[cut:]
    with contextlib.ExitStack() as stack:
        if program == "learn" or words[0] in runs.PLAYING:
            port = free_ports(8)
            words = (*words, "--base-port", port + 1)
            if "--editor" in words or (
                program == "learn" and "--env" not in words and not words[0].startswith(("config/", "results/"))
            ):
                words = (*words, "--editor-port", port)
                (build,) = Path("Builds").resolve().glob("MyGame.*")
                editor = stack.enter_context(subprocess.Popen([build, "--mlagents-port", str(port)]))
                stack.callback(editor.kill)
        words = (*words, *SHORTER.get(words[0], ()), *(("--seeds", 1) if "--seeds" in words else ()))
        if words[0] == "stop":
            stack.enter_context(runs.learning(tiny(max_steps=10**9), "--run-id", "NAME-2", plan={}))
            runs.wait_for_output("Step: ")
            words = ("stop", "NAME-2")
        result = runs.call(learn_command.main if program == "learn" else tools.main, (*words, *for_game))
    assert result.code == 0, result.text


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in for a build is found only by its full name there")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh")])
def test_the_commands_run(page, monkeypatch):
    """Installing, Ray and the measurements have slow tests and scripts of their own."""
    lay_out_a_project()
    monkeypatch.setattr("sparring.tools.experiments.search.CONFIRMING_SEEDS", 1)
    monkeypatch.setattr("sparring.tools.imitation.fit._MOST_CHECKS", 2)
    for line in "".join(blocks(page, "sh")).replace("python scripts/run.py ", "").splitlines():
        program, *words = shlex.split(line, comments=True)
        if "--ray-address" in words:
            assert learn_command.read_settings(learn_command.build_parser().parse_args(words)).ray_settings.ray_address
        elif program in ("learn", "sparring"):
            steps = STEPS.get(words[words.index("--run-id") + 1], 300) if "--run-id" in words else 300
            monkeypatch.setattr("sparring.training.auto.MAX_STEPS", steps)
            if program == "learn" and words[0].endswith(".yaml"):
                shorten(Path(words[0]), steps)
            if program == "learn" and "kart" in words:
                words += "--set", "hyperparameters.steps_per_update=200"
            run_command(program, *words)
        elif words[:3] == ["-m", "sparring_envs.compat", "script.py"]:
            subprocess.run([sys.executable, *words], check=True, timeout=60)
        elif program == "python":
            assert words[0] == "-m" or (ROOT / words[0]).exists()
        else:
            assert program in ("pip", "pytest", "tensorboard", "ray")


def test_every_page_that_a_message_cites_can_be_shown():
    source = "".join(path.read_text("utf-8") for top in ("envs", "trainers") for path in (ROOT / top).rglob("*.py"))
    cited = set(re.findall(r"`sparring docs ([\w-]+)`", source))
    assert len(cited) >= 4 and all(runs.tool("docs", page).strip() == PAGES[page].strip() for page in cited)
    assert "Did you mean 'guide'?" in runs.tool("docs", "gide", code=1) and "networks" in runs.tool("docs")
