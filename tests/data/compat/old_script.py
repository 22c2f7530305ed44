"""Uses `mlagents_envs` as people's scripts do, and prints what it saw as JSON. Arguments: a player and a port.

It runs under the real package, so it must not import Sparring.
"""

import contextlib
import hashlib
import io
import json
import socket
import sys
import threading
import uuid

import mlagents_envs
import numpy as np
from mlagents_envs import env_utils, logging_util, rpc_utils, timers
from mlagents_envs.base_env import ActionSpec, ActionTuple, BaseEnv, BehaviorMapping, DecisionSteps, TerminalSteps
from mlagents_envs.communicator_objects import agent_info_pb2, command_pb2, observation_pb2, space_type_pb2
from mlagents_envs.communicator_objects.brain_parameters_pb2 import BrainParametersProto
from mlagents_envs.communicator_objects.unity_rl_output_pb2 import UnityRLOutputProto
from mlagents_envs.environment import UnityEnvironment
from mlagents_envs.side_channel.engine_configuration_channel import EngineConfig, EngineConfigurationChannel
from mlagents_envs.side_channel.environment_parameters_channel import EnvironmentParametersChannel
from mlagents_envs.side_channel.float_properties_channel import FloatPropertiesChannel
from mlagents_envs.side_channel.raw_bytes_channel import RawBytesChannel
from mlagents_envs.side_channel.side_channel import IncomingMessage, OutgoingMessage, SideChannel
from mlagents_envs.side_channel.side_channel_manager import SideChannelManager
from mlagents_envs.side_channel.stats_side_channel import StatsSideChannel
from PIL import Image

PLAYER, PORT = sys.argv[1], int(sys.argv[2])


def plain(value):
    """Floats are rounded and large arrays summed up, so that the last bit of a sine does not matter."""
    if isinstance(value, np.ndarray) and value.size > 12:
        weights = np.cos(np.arange(value.size)) / value.size**0.5
        return [str(value.dtype), list(value.shape), plain(value.ravel() @ weights)]
    if isinstance(value, np.ndarray):
        return [str(value.dtype), plain(value.tolist())]
    if isinstance(value, (list, tuple)):
        return [plain(each) for each in value]
    value = value.item() if isinstance(value, np.generic) else value
    return round(value, 6) if isinstance(value, float) else value


def raised(function, *arguments, **keywords):
    try:
        function(*arguments, **keywords)
    except Exception as error:
        return type(error).__name__


def describe(spec):
    sensors = [
        [each.shape, [int(axis) for axis in each.dimension_property], each.observation_type.name, each.name]
        for each in spec.observation_specs
    ]
    return [sensors, str(spec.action_spec), spec.action_spec.is_continuous(), spec.action_spec.is_discrete()]


def columns(steps):
    last = steps.action_mask if isinstance(steps, DecisionSteps) else steps.interrupted
    return plain([steps.obs, steps.reward, steps.agent_id, list(steps.group_id), steps.group_reward, last])


def launch(game, agents=2, arguments=(), **options):
    arguments = ["--game", game, "--agents", str(agents), *arguments]
    return UnityEnvironment(PLAYER, base_port=PORT, seed=7, no_graphics=True, additional_args=arguments, **options)


def play(game, steps, agents=2):
    parameters, stats = EnvironmentParametersChannel(), StatsSideChannel()
    parameters.set_uniform_sampler_parameters("gravity", 20, 40, 3)
    env = launch(game, agents, side_channels=[parameters, stats])
    np.random.seed(0)
    env.reset()
    seen = {"specs": {name: describe(spec) for name, spec in env.behavior_specs.items()}}
    for step in range(steps):
        for name in sorted(env.behavior_specs):
            decisions, endings = env.get_steps(name)
            seen[f"{step} {name}"] = [columns(decisions), columns(endings) if endings else None]
            actions = env.behavior_specs[name].action_spec
            if step % 3 == 0:
                env.set_actions(name, actions.random_action(len(decisions)))
            elif step % 3 == 1:
                agent = list(decisions)[-1]
                seen[f"{step} {name} last"] = plain(list(decisions[agent]))
                env.set_action_for_agent(name, agent, actions.random_action(1))
        env.step()
    seen["stats"] = {key: [[v, how.name] for v, how in each] for key, each in stats.get_and_reset_stats().items()}
    env.close()
    return seen


def mistakes():
    engine = EngineConfigurationChannel()
    env = launch("Balance", arguments=["--quit-at-steps", "4"], side_channels=[engine])
    seen = {"before reset": [len(env.behavior_specs), raised(env.get_steps, "Balance?team=0")]}
    env.step()
    name, two = next(iter(env.behavior_specs)), ActionTuple(np.zeros((1, 2)))
    seen["private"] = [list(env._env_specs), list(env._env_state), len(env._env_actions), env._loaded]
    seen["process"] = [env._process.poll(), env._process.pid > 0, env._port - PORT]
    seen["channels"] = env._side_channel_manager._side_channels_dict[engine.channel_id] is engine
    seen["class"] = [isinstance(env, BaseEnv), env.API_VERSION, env.DEFAULT_EDITOR_PORT, env.BASE_ENVIRONMENT_PORT]
    seen["capabilities"] = env.academy_capabilities.hybridActions
    seen["unknown behavior"] = [raised(env.get_steps, "Nobody"), raised(env.set_actions, "Nobody", two)]
    seen["wrong shape"] = raised(env.set_actions, name, two)
    seen["unknown agent"] = [raised(env.set_action_for_agent, name, 9, two), raised(lambda: env.get_steps(name)[0][9])]
    seen["quit"] = [raised(env.step) for _ in range(2)]
    seen["close"] = [raised(env.close), raised(env.close), raised(env.step), raised(env.reset), env._loaded]
    seen["no Play"] = raised(UnityEnvironment, None, base_port=PORT, timeout_wait=0.2)
    with socket.create_server(("127.0.0.1", PORT)):
        seen["port taken"] = raised(UnityEnvironment, PLAYER, base_port=PORT)
    seen["no build"] = raised(UnityEnvironment, "no/such/build", base_port=PORT)
    # On a port of its own, which the real package then never gives back.
    seen["second Editor"] = raised(UnityEnvironment, None, 2, PORT)
    return seen


def base_env():
    np.random.seed(1)
    spec = ActionSpec.create_hybrid(2, (3, 2))
    actions = [spec.random_action(2), spec.empty_action(1), ActionTuple(discrete=np.array([[1.0], [2.0]]))]
    mapping = BehaviorMapping({"a": 1})
    return {
        "actions": [plain([each.continuous, each.discrete]) for each in actions],
        "spec": [str(spec), spec.discrete_size, spec == ActionSpec(2, (3, 2))],
        "mapping": [dict(mapping), len(mapping)],
        "version": [mlagents_envs.__version__, mlagents_envs.__release_tag__],
    }


class Echo(SideChannel):
    def __init__(self):
        super().__init__(uuid.UUID(int=5))
        self.heard = []

    def on_message_received(self, msg):
        self.heard += [msg.read_bool(), msg.read_int32(), msg.read_float32_list(), msg.read_string()]
        self.heard += [msg.read_float32(1.5), msg.get_raw_bytes().hex()]


def side_channels():
    engine, parameters = EngineConfigurationChannel(), EnvironmentParametersChannel()
    engine.set_configuration(EngineConfig.default_config())
    parameters.set_float_parameter("a", 0.5)
    parameters.set_gaussian_sampler_parameters("b", 1, 2, 3)
    parameters.set_multirangeuniform_sampler_parameters("c", [(1, 2), (3, 4)], 5)
    seen = {"settings": SideChannelManager([engine, parameters]).generate_side_channel_messages().hex()}
    ours, theirs = ([Echo(), FloatPropertiesChannel(), RawBytesChannel(uuid.UUID(int=6))] for _ in range(2))
    message = OutgoingMessage()
    message.write_bool(True)
    message.write_int32(-2)
    message.write_float32_list([0.25, 4])
    message.write_string("hi")
    ours[0].queue_message_to_send(message)
    ours[1].set_property("p", 2.0)
    ours[2].send_raw_data(b"raw")
    frames = SideChannelManager(ours).generate_side_channel_messages()
    SideChannelManager(theirs).process_side_channel_message(frames)
    seen["frames"] = frames.hex()
    seen["heard"] = [theirs[0].heard, theirs[1].get_property_dict_copy(), theirs[1].get_property("q")]
    seen["raw"] = [each.hex() for each in theirs[2].get_and_clear_received_messages()]
    seen["errors"] = [
        raised(engine.set_configuration_parameters, width=1),
        raised(engine.on_message_received, IncomingMessage(b"")),
        raised(SideChannelManager, [Echo(), Echo()]),
        raised(SideChannelManager(theirs).process_side_channel_message, frames[:-1]),
    ]
    return seen


def without_times(node):
    kept = {key: sorted(value) if key == "metadata" else value for key, value in node.items()}
    kept["total"], kept["self"] = node["total"] >= node["self"], node["self"] >= 0
    kept["children"] = {name: without_times(child) for name, child in node.get("children", {}).items()}
    return kept


def utilities():
    @timers.timed
    def work(value):
        timers.set_gauge("gauge", value)

    timers.reset_timers()
    with timers.hierarchical_timer("outer") as node:
        for value in (2.0, 5.0, float("nan"), 3.0):
            work(value)
    thread = threading.Thread(target=work, args=[9.0])
    thread.start()
    thread.join()
    other = timers.get_timer_stack_for_thread(thread)
    timers.get_timer_root().merge(other.get_root(), root_name="thread")
    timers.merge_gauges(other.gauges)
    timers.add_metadata("mine", "yes")
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        logger = logging_util.get_logger("mine")
        logging_util.set_log_level(logging_util.INFO)
        logger.info("shown")
        logger.debug("hidden")
        logging_util.set_log_level(logging_util.ERROR)
        logging_util.get_logger("later").warning("hidden")
    found = [env_utils.validate_environment_path(path) for path in (PLAYER, f"{PLAYER}.x86_64", "no/such/build")]
    return {
        "timers": [node.count, without_times(timers.get_timer_tree())],
        "log": printed.getvalue(),
        "builds": [each and each.lower().startswith(PLAYER.lower()) for each in found],
        "platform": env_utils.get_platform() == sys.platform,
        "launch": [env_utils.launch_executable(PLAYER, ["-h"]).wait(), raised(env_utils.launch_executable, "no", [])],
    }


def protos():
    png = io.BytesIO()
    Image.fromarray((np.arange(24) * 10).astype(np.uint8).reshape(2, 4, 3)).save(png, "PNG")
    png, Observation = png.getvalue(), observation_pb2.ObservationProto
    sensors = [
        Observation(shape=[2], float_data=Observation.FloatData(data=[1, 2]), name="v", observation_type=1),
        Observation(shape=[1, 2, 2], float_data={"data": [1, 2, 3, 4]}, dimension_properties=[1, 2, 2]),
        Observation(shape=[3, 2, 4], compression_type=observation_pb2.PNG, compressed_data=png),
    ]
    infos = [
        agent_info_pb2.AgentInfoProto(id=n, reward=n, done=n == 1, observations=sensors, action_mask=[True, False] * n)
        for n in (2, 1, 0)
    ]
    brain = BrainParametersProto(vector_action_size_deprecated=[2, 2])
    spec = rpc_utils.behavior_spec_from_proto(brain, infos[0])
    listed = UnityRLOutputProto.ListAgentInfoProto(value=[agent_info_pb2.AgentInfoProto(id=3, reward=0.5)])
    pixels = [(png, 1), (png, 3), (png + png, 4), (png + png, 2, [0, 0, -1, 1, 1, 1])]
    broken = agent_info_pb2.AgentInfoProto(reward=float("nan"), observations=sensors)
    return {
        "spec": describe(spec),
        "steps": [columns(steps) for steps in rpc_utils.steps_from_proto(infos, spec)],
        "empty": [columns(kind.empty(spec)) for kind in (DecisionSteps, TerminalSteps)],
        "pixels": [plain(rpc_utils.process_pixels(*arguments)) for arguments in pixels],
        "errors": [
            raised(rpc_utils.steps_from_proto, [broken], spec),
            raised(rpc_utils._observation_to_np_array, sensors[0], (3,)),
        ],
        "bytes": hashlib.sha1(UnityRLOutputProto(agentInfos={"a": listed}).SerializeToString()).hexdigest(),
        "enums": [command_pb2.CommandProto.Name(1), command_pb2.QUIT, space_type_pb2.continuous],
    }


if __name__ == "__main__":
    games = {"Balance": 24, "Fetch": 8, "Rover": 22, "Grid": 6, "Seek": 3, "Duel": 8, "Gate": 12}
    seen = {game: play(game, steps) for game, steps in games.items()}
    seen.update({part.__name__: part() for part in (mistakes, base_env, side_channels, utilities, protos)})
    print("\n" + json.dumps(seen, separators=(",", ":")))
