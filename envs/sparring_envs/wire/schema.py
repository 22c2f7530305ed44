"""Unity's protobuf messages, built at import into private pools.

Generated code would tie users to one protobuf version, and the default pool would clash with an
installed `mlagents_envs`.
"""

from types import SimpleNamespace

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

METHOD = "/communicator_objects.UnityToExternalProto/Exchange"
OK, GOODBYE = 200, 400
STEP, RESET, QUIT = 0, 1, 2
RAW, PNG = 0, 1
DISCRETE, CONTINUOUS = 0, 1

# Each field is "number name type". `[]` is a repeated field and `{}` a map from strings.
# Enums are declared as int32, which is the same on the wire.
_MESSAGES = {
    "UnityMessage": "1 header Header, 2 unity_output UnityOutput, 3 unity_input UnityInput",
    "Header": "1 status int32, 2 message string",
    "UnityOutput": "1 rl_output RLOutput, 2 rl_initialization_output InitializationOutput",
    "UnityInput": "1 rl_input RLInput, 2 rl_initialization_input InitializationInput",
    "InitializationOutput": """1 name string, 2 communication_version string, 3 log_path string,
        5 brain_parameters BrainParameters[], 7 package_version string, 8 capabilities Capabilities""",
    "InitializationInput": """1 seed int32, 2 communication_version string, 3 package_version string,
        4 capabilities Capabilities, 5 num_areas int32""",
    "Capabilities": """1 baseRLCapabilities bool, 2 concatenatedPngObservations bool,
        3 compressedChannelMapping bool, 4 hybridActions bool, 5 trainingAnalytics bool,
        6 variableLengthObservation bool, 7 multiAgentGroups bool""",
    "RLOutput": "2 agentInfos AgentInfoList{}, 3 side_channel bytes",
    "RLInput": "1 agent_actions AgentActionList{}, 4 command int32, 5 side_channel bytes",
    "AgentInfoList": "1 value AgentInfo[]",
    "AgentActionList": "1 value AgentAction[]",
    "AgentInfo": """7 reward float, 8 done bool, 9 max_step_reached bool, 10 id int32, 11 action_mask bool[],
        13 observations Observation[], 14 group_id int32, 15 group_reward float""",
    "AgentAction": """1 vector_actions_deprecated float[], 4 value float, 6 continuous_actions float[],
        7 discrete_actions int32[]""",
    "Observation": """1 shape int32[], 2 compression_type int32, 3 compressed_data bytes,
        4 float_data FloatData, 5 compressed_channel_mapping int32[], 6 dimension_properties int32[],
        7 observation_type int32, 8 name string""",
    "FloatData": "1 data float[]",
    "BrainParameters": """3 vector_action_size_deprecated int32[],
        5 vector_action_descriptions_deprecated string[], 6 vector_action_space_type_deprecated int32,
        7 brain_name string, 8 is_training bool, 9 action_spec ActionSpec""",
    "ActionSpec": """1 num_continuous_actions int32, 2 num_discrete_actions int32,
        3 discrete_branch_sizes int32[], 4 action_descriptions string[]""",
    "DemonstrationMeta": """1 api_version int32, 2 demonstration_name string, 3 number_steps int32,
        4 number_episodes int32, 5 mean_reward float""",
    "AgentInfoActionPair": "1 agent_info AgentInfo, 2 action_info AgentAction",
}

_Field = descriptor_pb2.FieldDescriptorProto


def _add_field(message: descriptor_pb2.DescriptorProto, number: int, name: str, kind: str) -> None:
    label = _Field.LABEL_REPEATED if kind.endswith("[]") else _Field.LABEL_OPTIONAL
    field = message.field.add(number=number, name=name, label=label)
    kind = kind.removesuffix("[]")
    if kind.endswith("{}"):
        camel_case = "".join(word[0].upper() + word[1:] for word in name.split("_"))
        entry = message.nested_type.add(name=f"{camel_case}Entry")
        entry.options.map_entry = True
        _add_field(entry, 1, "key", "string")
        _add_field(entry, 2, "value", kind.removesuffix("{}"))
        field.label = _Field.LABEL_REPEATED
        field.type = _Field.TYPE_MESSAGE
        field.type_name = entry.name
    elif kind in _MESSAGES:
        field.type = _Field.TYPE_MESSAGE
        field.type_name = kind
    else:
        field.type = _Field.Type.Value(f"TYPE_{kind.upper()}")


def build(as_bytes: tuple[str, ...] = (), **more: str) -> SimpleNamespace:
    """Builds the protobuf message classes in a new pool. `more` declares further messages."""
    declared = _MESSAGES | more
    file = descriptor_pb2.FileDescriptorProto(name="unity.proto", package="unity", syntax="proto3")
    for name, fields in declared.items():
        message = file.message_type.add(name=name)
        for number, field, kind in map(str.split, filter(None, fields.split(","))):
            _add_field(message, int(number), field, "bytes" if kind in as_bytes else kind)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    found = {name: pool.FindMessageTypeByName(f"unity.{name}") for name in declared}
    return SimpleNamespace(**{name: message_factory.GetMessageClass(kind) for name, kind in found.items()})


messages = build()
"""The messages as Unity declares them."""

packed = build(as_bytes=("float[]", "bool[]"))
"""The same wire format, with packed floats and bools left as bytes, ready for `np.frombuffer`."""
