"""A grid with one tag, on which releases up to 0.3.0 and ML-Agents trained at a third of its value."""

import io
from pathlib import Path

import attrs
import numpy as np
import pytest
import torch

from sparring.onnx.unity.model import export_model
from sparring.saving.behavior_folder import BehaviorFolder
from sparring.saving.checkpoint import MLAgentsCheckpoint, read_checkpoint
from sparring.saving.misread_images import correct_dimming, keep_misread_images
from sparring.saving.restore import load_actor
from sparring.tools.playing.models import CheckpointModel
from sparring.tools.playing.onnx_model import OnnxModel
from sparring_envs.wire.decode import Misread
from support.offline import behavior_settings
from support.runs import RUN, checkpoint, learn, tiny, tool


def as_format_3(new, name):
    """The checkpoint as release 0.3.0 would have stored it, for a sensor of this name."""
    fields = torch.load(io.BytesIO(new.to_bytes()), weights_only=True) | {"format_version": 3}
    fields["spec"]["sensors"][0]["name"] = name
    del fields["settings"]["network_settings"]["dimmed_images"]
    fields["progress"] |= {"judge": {"recent": [], "before_resume": [], "lessons": {}}, "recent_rewards": []}
    torch.save(fields, "old.pt")
    return read_checkpoint(Path("old.pt"))


def test_an_old_policy_acts_on_full_cells_as_it_did_on_thirds():
    plan = {"behaviors": {"Odd?team=0": {"shapes": [[1, 5, 5]], "continuous": 2}}}
    learn(tiny(network_settings={"vis_encode_type": "match3"}), plan=plan)
    cells = (np.random.default_rng(0).random((4, 1, 5, 5)) < 0.4).astype("f")

    def actions(stored, obs):
        Path("model.onnx").write_bytes(export_model(load_actor(stored), "sentis"))
        return OnnxModel(Path("model.onnx"), 0).decide([obs], None, None, True)[0].continuous

    grid, camera = (as_format_3(checkpoint(), name) for name in ("GridSensor-OneHot", "CameraSensor"))
    as_trained = actions(checkpoint(), cells / 3)
    assert actions(grid, cells) == pytest.approx(as_trained, abs=1e-6)
    assert actions(grid, cells / 3) == pytest.approx(as_trained, abs=1e-6)  # As its stored replay has them.
    assert actions(camera, cells) == pytest.approx(actions(checkpoint(), cells)) != as_trained

    def kept(start, of_game):
        settings = behavior_settings({})
        if start is grid:  # As `auto` takes them from a checkpoint.
            settings = attrs.evolve(
                settings, network_settings=attrs.evolve(settings.network_settings, dimmed_images=(0,))
            )
        return keep_misread_images(settings, start, of_game, "4.0.0", None).network_settings.dimmed_images

    as_png, uncompressed = Misread(dimmed=(0,)), Misread()
    assert kept(grid, as_png) == kept(MLAgentsCheckpoint(Path(), "Odd", 0, {}), as_png) == (0,)
    assert kept(grid, uncompressed) == kept(checkpoint(), as_png) == ()
    confirmed = attrs.evolve(grid, progress={})
    assert kept(confirmed, uncompressed) == (0,)

    for of_game, seen in ((as_png, cells / 3), (uncompressed, cells)):
        played = CheckpointModel(grid, 0)
        assert played.adapt_to(grid.spec, "4.0.0", of_game)
        found = played.decide([cells], None, None, True).actions.continuous
        assert found == pytest.approx(actions(checkpoint(), seen), abs=1e-6)

    folder = BehaviorFolder(RUN / "Odd")
    folder.best.write_bytes(grid.to_bytes())
    assert "Compression Type" in tool("export", "ppo", "--checkpoint", "best")
    correct_dimming(folder, grid, ())
    assert "Compression Type" not in tool("export", "ppo", "--checkpoint", "best")
    assert actions(folder.read_best(), cells) == pytest.approx(actions(checkpoint(), cells))
