"""What the generated protobuf modules held, from Sparring's schema and in a pool of its own."""

from types import SimpleNamespace
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool
from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper

from sparring_envs.wire import schema
from sparring_envs.wire.decode import Proto

# Sparring itself never sends or reads these.
_UNUSED_MESSAGES = {
    "CustomResetParameters": "",
    "EngineConfiguration": """1 width int32, 2 height int32, 3 quality_level int32, 4 time_scale float,
        5 target_frame_rate int32, 6 show_monitor bool""",
    "TrainingEnvironmentInitialized": """1 mlagents_version string, 2 mlagents_envs_version string,
        3 python_version string, 4 torch_version string, 5 torch_device_type string, 6 num_envs int32,
        7 num_environment_parameters int32, 8 run_options string""",
    "TrainingBehaviorInitialized": """1 behavior_name string, 2 trainer_type string, 3 extrinsic_reward_enabled bool,
        4 gail_reward_enabled bool, 5 curiosity_reward_enabled bool, 6 rnd_reward_enabled bool,
        7 behavioral_cloning_enabled bool, 8 recurrent_enabled bool, 9 visual_encoder string,
        10 num_network_layers int32, 11 num_network_hidden_units int32, 12 trainer_threaded bool,
        13 self_play_enabled bool, 14 curriculum_enabled bool, 15 config string""",
}
_ENUMS = {
    "CommandProto": ("STEP", "RESET", "QUIT"),
    "SpaceTypeProto": ("discrete", "continuous"),
    "CompressionTypeProto": ("NONE", "PNG"),
    "ObservationTypeProto": ("DEFAULT", "GOAL_SIGNAL"),
}


def _enums() -> dict[str, Any]:
    """Builds the protobuf enums, and returns each enum and each of its values by name."""
    file = descriptor_pb2.FileDescriptorProto(name="enums.proto", package="communicator_objects", syntax="proto3")
    for name, values in _ENUMS.items():
        file.enum_type.add(name=name, value=[{"name": value, "number": n} for n, value in enumerate(values)])
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    enums = {name: EnumTypeWrapper(pool.FindEnumTypeByName(f"communicator_objects.{name}")) for name in _ENUMS}
    return enums | {value: number for enum in enums.values() for value, number in enum.items()}


names = SimpleNamespace(**vars(schema.build((), **_UNUSED_MESSAGES)), **_enums())
# The schema declares at the top level what Unity nests.
names.Observation.FloatData = names.FloatData
names.RLOutput.ListAgentInfoProto = names.AgentInfoList
names.RLInput.ListAgentActionProto = names.AgentActionList


class UnityToExternalProtoStub:
    """Calls the trainer's gRPC service, as a game does."""

    def __init__(self, channel: grpc.Channel) -> None:
        message = names.UnityMessage
        self.Exchange = channel.unary_unary(schema.METHOD, message.SerializeToString, message.FromString)


class UnityToExternalProtoServicer:
    """Serves as the base class of a gRPC service that answers a game. Subclasses override `Exchange`."""

    def Exchange(self, request: Proto, context: grpc.ServicerContext) -> Proto:
        context.abort(grpc.StatusCode.UNIMPLEMENTED, "Override Exchange in a subclass.")


def add_UnityToExternalProtoServicer_to_server(servicer: UnityToExternalProtoServicer, server: grpc.Server) -> None:
    service, method = schema.METHOD[1:].split("/")
    message = names.UnityMessage
    handler = grpc.unary_unary_rpc_method_handler(servicer.Exchange, message.FromString, message.SerializeToString)
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, {method: handler})])
