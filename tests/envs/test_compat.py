import importlib
import json
import pickle
import pkgutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import grpc
import numpy as np
import pytest

from scripts.generate import old_script
from sparring_envs import UnityTimeOutException, compat, read_demo
from sparring_envs.compat import protos
from sparring_envs.compat.environment import UnityEnvironment
from sparring_envs.compat.gym_wrapper import UnityToGymWrapper
from sparring_envs.compat.table import MODULES
from sparring_envs.wire import schema
from support.manual import blocks
from support.odd_player import write_noise_demo

LAYER = [sys.executable, "-m", "sparring_envs.compat"]


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def differences(ours, theirs, where=""):
    if isinstance(ours, dict) and isinstance(theirs, dict) and ours.keys() == theirs.keys():
        return [found for key in ours for found in differences(ours[key], theirs[key], f"{where}/{key}")]
    if isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        return [found for n, each in enumerate(ours) for found in differences(each, theirs[n], f"{where}/{n}")]
    same = ours == (pytest.approx(theirs, abs=1e-5) if isinstance(theirs, float) else theirs)
    return [] if same else [(where, ours, theirs)]


def test_an_old_script_sees_what_it_saw_under_the_real_package():
    theirs = json.loads(old_script.RECORD.read_text())
    assert differences(old_script.run_old_script(LAYER), theirs) == []


def test_every_alias_of_the_environment_layer_leads_somewhere():
    targets = {target for names in MODULES.values() for target in names.values() if not target.startswith("sparring.")}
    assert [target for target in targets if pkgutil.resolve_name(target) is None] == []


def test_a_script_and_its_spawned_workers_get_the_layer_over_an_installed_package():
    Path("folder/mlagents_envs").mkdir(parents=True)
    Path("folder/mlagents_envs/__init__.py").write_text("raise SystemExit('the real one')")
    Path("folder/beside.py").write_text("")
    Path("folder/script.py").write_text(
        "import multiprocessing, sys, beside\n"
        "from mlagents_envs.base_env import *\n"
        "def work(size): return str(ActionSpec.create_continuous(size))\n"
        "if __name__ == '__main__':\n"
        "    with multiprocessing.get_context('spawn').Pool(1) as pool:\n"
        "        print(pool.apply_async(work, [2]).get(30), sys.argv[1:])\n"
        "    print({'torch', 'sparring', 'gymnasium'} & set(sys.modules))\n"
        "    sys.exit(3)\n"
    )
    done = run(*LAYER, "folder/script.py", "-m", "--help")
    assert (done.returncode, done.stdout) == (3, "Continuous: 2, Discrete: () ['-m', '--help']\nset()\n"), done.stderr


def test_learn_runs_as_a_module():
    assert "--run-id" in run(*LAYER, "-m", "mlagents.trainers.learn", "--help").stdout


def test_a_module_runs_with_its_arguments():
    Path("mine.py").write_text("import sys, mlagents_envs; print(__name__, sys.argv[1:], mlagents_envs.__version__)")
    assert run(*LAYER, "-m", "mine", "x").stdout == "__main__ ['x'] 1.1.0\n"


@pytest.mark.parametrize(
    ("arguments", "said"), [([], "usage:"), (["no.py"], "no script at"), (["-m", "nothing"], "no module named")]
)
def test_a_wrong_command_is_explained(arguments, said):
    done = run(*LAYER, *arguments)
    assert done.returncode == 1 and said in done.stderr and "Traceback" not in done.stderr


def test_installing_twice_changes_nothing(old_imports):
    first, finders = importlib.import_module("mlagents_envs.base_env"), len(sys.meta_path)
    old_imports.install()
    assert importlib.import_module("mlagents_envs.base_env") is first and len(sys.meta_path) == finders


def test_installing_after_the_real_package_says_so(old_imports, monkeypatch):
    monkeypatch.setitem(sys.modules, "mlagents_envs", json)
    with pytest.raises(ImportError, match="real mlagents_envs is already imported"):
        old_imports.install()


@pytest.mark.parametrize(
    ("statement", "use", "advice"),
    [
        ("from mlagents_envs.registry import default_registry", "default_registry['Basic']", "path of a build"),
        ("import mlagents_envs", "mlagents_envs.registry.default_registry.keys()", "path of a build"),
        ("from mlagents_envs.rpc_communicator import RpcCommunicator", "RpcCommunicator()", "Use UnityEnvironment"),
        (
            "from mlagents.trainers.ppo.trainer import PPOTrainer\nclass Mine(PPOTrainer): pass",
            "Mine()",
            "sparring.train",
        ),
    ],
)
def test_what_is_not_covered_imports_and_says_what_to_use_when_it_is_used(statement, use, advice, old_imports):
    exec(statement, names := {})
    with pytest.raises(NotImplementedError, match=advice):
        exec(use, names)


def test_what_ml_agents_lacks_too_cannot_be_imported(old_imports):
    with pytest.raises(ImportError, match="names in sparring_envs"):
        exec("from mlagents_envs.base_env import AgentGroup", {})
    assert not hasattr(importlib.import_module("mlagents_envs"), "nothing")


def test_a_name_is_the_same_from_whichever_module_it_is_reached(old_imports):
    package = importlib.import_module("mlagents_envs")
    assert package.rpc_communicator.UnityTimeOutException is package.exception.UnityTimeOutException
    assert package.exception.UnityTimeOutException is UnityTimeOutException and package.base_env.np is np


def test_a_script_registers_the_trainers_before_it_reads_its_options(old_imports):
    script = """from mlagents.plugins.trainer_type import register_trainer_plugins
from mlagents.trainers.settings import RunOptions
types, settings = register_trainer_plugins()
options = RunOptions.from_dict({"behaviors": {"A": {"trainer_type": "sac", "hyperparameters": {"batch_size": 77}}}})"""
    exec(script, names := {})
    assert names["types"].keys() == names["settings"].keys() >= {"ppo", "sac", "poca"}
    assert names["types"]["sac"].__name__ == "SAC" and names["settings"]["sac"].__name__ == "SACSettings"
    assert names["options"].behaviors["A"].hyperparameters.batch_size == 77


def test_demo_loader_reads_and_writes_what_read_demo_does(old_imports):
    loader, keys = (importlib.import_module(f"mlagents.trainers.{name}") for name in ("demo_loader", "buffer"))
    write_noise_demo("a.demo", {"continuous": 2}, records=14)
    demo, (spec, pairs, count) = read_demo("a.demo"), loader.load_demonstration("a.demo")
    assert count == 14 and spec.action_spec == demo.spec.action_spec
    _, buffer = loader.demo_to_buffer("a.demo", 4)
    actions = buffer[keys.BufferKey.CONTINUOUS_ACTION]
    assert buffer.num_experiences == 16 and not actions[[6, 7, 14, 15]].any()
    np.testing.assert_array_equal(actions[:6], demo.actions.continuous[:6])
    meta = schema.messages.DemonstrationMeta(api_version=1, number_steps=count)
    brain = schema.messages.BrainParameters(brain_name="B", action_spec={"num_continuous_actions": 2})
    loader.write_demo("b.demo", meta, brain, pairs)
    np.testing.assert_array_equal(read_demo("b.demo").obs[0], demo.obs[0])


def test_a_script_for_an_old_package_is_told_of_the_image_order(old_imports, port, caplog):
    arguments = ["--package", "2.0.1", "--agents", "1"]
    with closing(UnityEnvironment("practice:Grid", base_port=port, additional_args=arguments)) as env:
        env.reset()
        env.reset()
    assert caplog.text.count("channel-first here, as in (3, 64, 84)") == 1


def test_a_worker_can_send_its_specs_to_another_process(port):
    with closing(UnityEnvironment("practice:Balance", base_port=port)) as env:
        env.reset()
        specs = pickle.loads(pickle.dumps(env.behavior_specs))
    assert {name: spec.action_spec for name, spec in specs.items()} == {"Balance?team=0": (2, ())}


@pytest.mark.parametrize("call", ["env.reset(seed=1)", "env.reset()"])
def test_the_gym_wrapper_serves_scripts_of_both_ages(call, port):
    with closing(UnityEnvironment("practice:Balance", base_port=port, additional_args=["--agents", "1"])) as game:
        env = UnityToGymWrapper(game)
        assert env.reset().shape == (8,) and len(env.step(np.zeros(2))) == 4
        exec(f"obs, info = {call}", names := {"env": env})
        assert names["obs"].shape == (8,)
        while not any((outcome := env.step(np.ones(2)))[2:4]):
            assert len(outcome) == 5
        assert outcome[2:4] == (True, False)


def test_the_stub_and_the_servicer_speak_on_unitys_method(port):
    class Servicer(protos.UnityToExternalProtoServicer):
        def Exchange(self, request, context):
            return protos.names.UnityMessage(header={"status": request.header.status + 1})

    with ThreadPoolExecutor(1) as threads, grpc.insecure_channel(f"127.0.0.1:{port}") as channel:
        server = grpc.server(threads)
        protos.add_UnityToExternalProtoServicer_to_server(Servicer(), server)
        server.add_insecure_port(f"127.0.0.1:{port}")
        server.start()
        reply = protos.UnityToExternalProtoStub(channel).Exchange(protos.names.UnityMessage(header={"status": 200}))
        raw = channel.unary_unary(schema.METHOD)(bytes.fromhex("0a020801"))
        server.stop(0).wait()
    assert (reply.header.status, raw.hex()) == (201, "0a020802")


def test_the_example_in_the_manual_runs(port):
    (script,) = blocks("old-scripts", "python")
    done = run(sys.executable, "-c", script.replace('"practice:Balance"', f'"practice:Balance", base_port={port}'))
    assert done.stdout == "['Balance?team=0']\n", done.stderr


@pytest.fixture
def old_imports(monkeypatch):
    """The layer, for one test."""
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    before = set(sys.modules)
    compat.install()
    yield compat
    for name in MODULES.keys() - before:
        sys.modules.pop(name, None)
