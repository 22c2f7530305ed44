"""Damaged input gives one of our own errors or a result: never another exception, nor a great deal of memory."""

import contextlib
import tracemalloc
from pathlib import Path
from queue import SimpleQueue
from unittest import mock

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from sparring.base.errors import SparringError
from sparring.base.files import safe_name
from sparring.settings.load import load_settings, to_yaml
from sparring.settings.structure import sections
from sparring_envs import FloatPropertiesChannel, StatsSideChannel, UnityException, read_demo
from sparring_envs.connection import Connection
from sparring_envs.practice.catalog import record_expert
from sparring_envs.side_channels import SideChannelManager
from sparring_envs.wire import schema
from sparring_envs.wire.images import decode_pngs
from sparring_envs.wire.server import Call
from support import recordings
from support.samples import ROOT

MEMORY_LIMIT = 64 * 2**20
HYBRID, TEAMS = ([row["request"] for row in recordings.load(name)] for name in ("4.0.0-hybrid", "2.0.1-teams"))
CONFIGS = [path.read_bytes() for path in sorted(ROOT.glob("config/**/*.yaml"))]
TOKENS = [
    b"\xff\xff\xff\x7f",
    b"\x80" * 9,
    b"\0",
    b"\t",
    b": ",
    b"- ",
    b"*a",
    b"&a ",
    b"<<: ",
    b"!!binary ",
    b"[",
    b"1e999",
    b"\n",
]
edits = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 6), st.binary(max_size=4) | st.sampled_from(TOKENS), st.booleans()),
    min_size=1,
    max_size=4,
)


def damaged(data, edits):
    """An edit that keeps the length gets past protobuf's framing, to the readers behind it."""
    for place, removed, added, same_length in edits:
        at = int(place * len(data))
        data = data[:at] + added + data[at + (len(added) if same_length else removed) :]
    return data


@contextlib.contextmanager
def only_our_errors():
    tracemalloc.start()
    try:
        with contextlib.suppress(UnityException, SparringError):
            yield
        assert tracemalloc.get_traced_memory()[1] < MEMORY_LIMIT
    finally:
        tracemalloc.stop()


@given(st.sampled_from([HYBRID, TEAMS]), st.sampled_from([0, 2, 3]), edits)
def test_messages(port, requests, row, edits):
    taken = mock.Mock()
    connection = Connection(None, port, SimpleQueue(), side_channels=[StatsSideChannel()])
    try:
        with only_our_errors():
            for index, request in enumerate(requests[:5]):
                connection.receive(
                    Call(connection.server, damaged(request, edits) if index == row else request, SimpleQueue(), taken)
                )
    finally:
        connection.close(0)


@given(st.sampled_from([0, 2, 5]), st.integers(1, 9), st.lists(st.integers(-2, 9), max_size=10), edits)
def test_pngs(sensor, channels, mapping, edits):
    agent = schema.packed.UnityMessage.FromString(HYBRID[2]).unity_output.rl_output.agentInfos["Hybrid?team=0"].value[0]
    with only_our_errors():
        image = decode_pngs(damaged(agent.observations[sensor].compressed_data, edits), (channels, 4, 5), mapping)
        assert image.shape == (channels, 4, 5)


@given(edits)
def test_side_channels(edits):
    frames = max(
        (schema.packed.UnityMessage.FromString(each).unity_output.rl_output.side_channel for each in TEAMS), key=len
    )
    for channel in (StatsSideChannel(), FloatPropertiesChannel(StatsSideChannel().channel_id)):
        with only_our_errors():
            SideChannelManager([channel]).process_side_channel_message(damaged(frames, edits))


@given(st.sampled_from(["Rover", "Grid"]), edits, st.integers(0, 50))
def test_demos(game, edits, cut):
    record_expert(game, path := Path("fuzzed.demo"), episodes=1)
    path.write_bytes(damaged(path.read_bytes(), edits)[: -cut or None])
    with only_our_errors(), np.errstate(all="ignore"):
        demo = read_demo(path)
        assert {len(each) for each in (*demo.obs, demo.actions.continuous, demo.actions.discrete)} == {len(demo.done)}


def check_config(data):
    """What loads must also read back the same from the configuration.yaml that a run would write."""
    Path("fuzzed.yaml").write_bytes(data)
    settings = None
    with only_our_errors():
        settings = load_settings(Path("fuzzed.yaml"))
    if settings:
        Path("fuzzed.yaml").write_text(to_yaml(settings), "utf-8")
        assert load_settings(Path("fuzzed.yaml")) == settings


@given(st.sampled_from(CONFIGS), edits)
def test_damaged_configs(config, edits):
    check_config(damaged(config, edits))


OLD_KEYS = (
    "default trainer use_recurrent use_curiosity curriculum parameter_randomization parameters thresholds sampler-type"
)
KEYS = sorted(
    {key for _, kind in sections() for key in kind.__match_args__ or kind.__annotations__} | set(OLD_KEYS.split())
)
leaves = st.sampled_from([None, True, 0, 3, -1, 0.5, "sac", "ppo", "uniform", "gail", "", [], [1, 2], {}])
trees = st.recursive(
    leaves, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3)
)


@given(
    st.sampled_from([*CONFIGS, b"B: {trainer: ppo}\ncurriculum: {B: {thresholds: [1], parameters: {p: [1, 2]}}}"]),
    st.data(),
)
def test_configs_with_anything_anywhere(config, data):
    root = block = yaml.safe_load(config)
    while (
        inner := [
            each
            for each in (block.values() if isinstance(block, dict) else block)
            if isinstance(each, dict | list) and each
        ]
    ) and data.draw(st.integers(0, 3)):
        block = data.draw(st.sampled_from(inner))
    keys = st.sampled_from(list(block)) | st.sampled_from(KEYS) if isinstance(block, dict) else st.just(0)
    block[data.draw(keys)] = data.draw(trees)
    check_config(yaml.safe_dump(root).encode())


@given(st.text(max_size=300) | st.sampled_from(["..", "../x", "C:\\x", "NUL", "con.txt", "a.", " ", "run_logs", ""]))
def test_any_behavior_name_gives_one_file_inside_the_run(name):
    path = Path("run", safe_name(name))
    assert path.resolve().parent == Path("run").resolve() and not set(path.name) & set('<>:"\\|?*\0\n\x1b')
    assert path.name.partition(".")[0].lower() not in ("nul", "con", "run_logs") and path.name[-1] not in ". "
    assert len(f"{path.name}-{2**63}.onnx.partial".encode()) < 255


@pytest.mark.parametrize("name", ["3DBall", "My Agent", "Spieler-ä", "玩家"])
def test_ordinary_names_stay_as_they_are(name):
    assert safe_name(name) == name
