"""Which old name is which of Sparring's, and what to use for those that have no counterpart."""

ROOTS = ("mlagents_envs", "mlagents", "gym_unity")


def _from(module: str, names: str) -> dict[str, str]:
    """Maps old names to `module:name`. Each of `names` is `old`, or `old=new` where Sparring's name differs."""
    return {name.partition("=")[0]: f"{module}:{name.rpartition('=')[2]}" for name in names.split()}


def _shim(module: str, names: str) -> dict[str, str]:
    return _from(f"sparring_envs.compat.{module}", names)


_ERRORS = _from(
    "sparring_envs",
    """UnityException UnityEnvironmentException UnityTimeOutException UnityCommunicatorStoppedException
    UnityCommunicationException UnityWorkerInUseException UnityActionException UnityObservationException
    UnitySideChannelException UnityPolicyException""",
)
_BASE_ENV = _from(
    "sparring_envs",
    """BaseEnv DecisionStep DecisionSteps TerminalStep TerminalSteps ActionTuple _ActionTupleBase=ActionTuple
    ActionSpec ObservationSpec DimensionProperty ObservationType BehaviorSpec""",
)
_BASE_ENV |= _from("builtins", "AgentId=int GroupId=int BehaviorName=str") | _shim("environment", "BehaviorMapping")
_CHANNEL = _from("sparring_envs", "SideChannel IncomingMessage OutgoingMessage")
_ANALYTICS = _shim("environment", "DefaultTrainingAnalyticsSideChannel")
_GYM = _shim("gym_wrapper", "UnityToGymWrapper UnityGymException ActionFlattener")

_SIDE_CHANNELS = {
    "side_channel": _CHANNEL,
    "incoming_message": _from("sparring_envs", "IncomingMessage"),
    "outgoing_message": _from("sparring_envs", "OutgoingMessage"),
    "side_channel_manager": _from("sparring_envs.side_channels", "SideChannelManager"),
    "engine_configuration_channel": _from("sparring_envs", "EngineConfigurationChannel EngineConfig"),
    "environment_parameters_channel": _from("sparring_envs", "EnvironmentParametersChannel"),
    "stats_side_channel": _from(
        "sparring_envs.side_channels.standard", "StatsSideChannel StatsAggregationMethod EnvironmentStats"
    )
    | _shim("environment", "StatList"),
    "float_properties_channel": _from("sparring_envs", "FloatPropertiesChannel"),
    "raw_bytes_channel": _from("sparring_envs", "RawBytesChannel"),
    "default_training_analytics_side_channel": _ANALYTICS,
}

_PROTOS = {
    "agent_action": "AgentActionProto=AgentAction",
    "agent_info": "AgentInfoProto=AgentInfo",
    "agent_info_action_pair": "AgentInfoActionPairProto=AgentInfoActionPair",
    "brain_parameters": "BrainParametersProto=BrainParameters ActionSpecProto=ActionSpec",
    "capabilities": "UnityRLCapabilitiesProto=Capabilities",
    "command": "CommandProto STEP RESET QUIT",
    "custom_reset_parameters": "CustomResetParametersProto=CustomResetParameters",
    "demonstration_meta": "DemonstrationMetaProto=DemonstrationMeta",
    "engine_configuration": "EngineConfigurationProto=EngineConfiguration",
    "header": "HeaderProto=Header",
    "observation": "ObservationProto=Observation CompressionTypeProto NONE PNG "
    "ObservationTypeProto DEFAULT GOAL_SIGNAL",
    "space_type": "SpaceTypeProto discrete continuous",
    "training_analytics": "TrainingEnvironmentInitialized TrainingBehaviorInitialized",
    "unity_input": "UnityInputProto=UnityInput",
    "unity_message": "UnityMessageProto=UnityMessage",
    "unity_output": "UnityOutputProto=UnityOutput",
    "unity_rl_initialization_input": "UnityRLInitializationInputProto=InitializationInput",
    "unity_rl_initialization_output": "UnityRLInitializationOutputProto=InitializationOutput",
    "unity_rl_input": "UnityRLInputProto=RLInput",
    "unity_rl_output": "UnityRLOutputProto=RLOutput",
}

MODULES: dict[str, dict[str, str]] = {
    "mlagents_envs": _shim("environment", "__version__=VERSION __release_tag__=RELEASE_TAG"),
    # Scripts also import from here what the real module happened to import.
    "mlagents_envs.environment": _BASE_ENV | _ERRORS | _CHANNEL | _shim("environment", "UnityEnvironment"),
    "mlagents_envs.base_env": _BASE_ENV,
    "mlagents_envs.exception": _ERRORS,
    "mlagents_envs.side_channel": _CHANNEL | _ANALYTICS,
    **{f"mlagents_envs.side_channel.{module}": _CHANNEL | names for module, names in _SIDE_CHANNELS.items()},
    "mlagents_envs.envs": _GYM | _shim("pettingzoo_wrappers", "UnityToPettingZooWrapper=UnityAECEnv"),
    "mlagents_envs.envs.unity_gym_env": _GYM,
    "mlagents_envs.envs.unity_aec_env": _shim("pettingzoo_wrappers", "UnityAECEnv"),
    "mlagents_envs.envs.unity_parallel_env": _shim("pettingzoo_wrappers", "UnityParallelEnv"),
    "mlagents_envs.envs.unity_pettingzoo_base_env": _shim("pettingzoo_wrappers", "UnityPettingzooBaseEnv"),
    "mlagents_envs.timers": _shim(
        "timers",
        """hierarchical_timer timed set_gauge add_metadata merge_gauges reset_timers get_timer_tree get_timer_root
        get_timer_stack_for_thread TimerNode GaugeNode TimerStack""",
    ),
    "mlagents_envs.logging_util": _shim("logging_util", "get_logger set_log_level")
    | _from("logging", "CRITICAL FATAL ERROR WARNING INFO DEBUG NOTSET"),
    "mlagents_envs.env_utils": _shim("env_utils", "get_platform launch_executable validate_environment_path"),
    "mlagents_envs.rpc_utils": _from("sparring_envs.wire.images", "PNG_HEADER")
    | _shim(
        "rpc_utils",
        """behavior_spec_from_proto steps_from_proto process_pixels
        _observation_to_np_array=observation_to_array _process_maybe_compressed_observation=stack_observations
        _process_rank_one_or_two_observation=stack_finite_observations""",
    ),
    "mlagents_envs.communicator_objects": {},
    **{
        f"mlagents_envs.communicator_objects.{module}_pb2": {
            old: target.replace(":", ":names.") for old, target in _shim("protos", names).items()
        }
        for module, names in _PROTOS.items()
    },
    "mlagents_envs.communicator_objects.unity_to_external_pb2_grpc": _shim(
        "protos", "UnityToExternalProtoStub UnityToExternalProtoServicer add_UnityToExternalProtoServicer_to_server"
    ),
    "gym_unity": {},
    "gym_unity.envs": _GYM,
    "mlagents": {},
    "mlagents.plugins": _from("sparring.compat", "ML_AGENTS_STATS_WRITER ML_AGENTS_TRAINER_TYPE"),
    "mlagents.plugins.trainer_type": _from("sparring.compat", "register_trainer_plugins"),
    "mlagents.trainers": _shim("environment", "__version__=VERSION __release_tag__=RELEASE_TAG"),
    "mlagents.trainers.learn": _from("sparring.compat", "parse_command_line run_cli run_training main"),
    "mlagents.trainers.settings": _from("sparring.compat", "RunOptions"),
    "mlagents.trainers.stats": _from(
        "sparring.compat", "StatsWriter StatsSummary StatsPropertyType StatsReporter StatsAggregationMethod"
    )
    | _from("sparring.stats.old_writers", "TensorboardWriter ConsoleWriter GaugeWriter"),
    "mlagents.trainers.run_experiment": _from("sparring.compat", "main=run_experiment"),
    "mlagents.trainers.demo_loader": _shim(
        "demo_loader", "load_demonstration demo_to_buffer get_demo_files write_demo"
    ),
    "mlagents.trainers.buffer": _shim("demo_loader", "BufferKey ObservationKeyPrefix"),
    "mlagents.trainers.trajectory": _shim("demo_loader", "ObsUtil"),
    "mlagents.utils": {},
    "mlagents.utils.push_to_hf": _from("sparring.compat", "main=push_to_hf"),
    "mlagents.utils.load_from_hf": _from("sparring.compat", "main=load_from_hf"),
}

_NO_DOWNLOADS = 'Sparring downloads no games. Give UnityEnvironment the path of a build, or "practice:Balance".'
_NO_COMMUNICATORS = 'Use UnityEnvironment. In tests, UnityEnvironment("practice:Balance") needs no Unity.'
# The first prefix that matches gives the advice.
_ADVICE = {
    "mlagents_envs.registry": _NO_DOWNLOADS,
    "mlagents_envs.envs.": f"Use UnityToGymWrapper, UnityAECEnv or sparring_envs.adapters. {_NO_DOWNLOADS}",
    "mlagents_envs.communicator_objects.": "Use the message classes, or unity_to_external_pb2_grpc for the service.",
    "mlagents_envs.communicator": _NO_COMMUNICATORS,
    "mlagents_envs.rpc_communicator": _NO_COMMUNICATORS,
    "mlagents_envs.mock_communicator": _NO_COMMUNICATORS,
    "mlagents.trainers.demo_loader": "Use load_demonstration, or sparring_envs.read_demo and DemoWriter.",
    "mlagents.torch_utils": "Use torch itself.",
    "mlagents.": "The trainer's internals differ. Train with sparring.train, and extend it with a plug-in.",
    "": "Use the names in sparring_envs; `sparring docs old-scripts` lists what is covered.",
}


def explain_missing(name: str) -> str:
    advice = next(advice for prefix, advice in _ADVICE.items() if name.startswith(prefix))
    return f"Sparring's stand-in for ML-Agents has no {name}. {advice}"
