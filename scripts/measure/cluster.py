"""Measures training on a real Ray cluster of two nodes, both on this machine. Run nothing else meanwhile.

    python -m scripts.measure.cluster [learning] [rate] [recovery]

learning: the steps to Balance's target return with four games, against a local run, over three seeds.
rate: sixteen games that sleep 50 ms a step, and what each step costs the learner.
recovery: the speed of four such games with both nodes, after one is lost, and after a new one joins.
"""

import json
import math
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

from scripts.measure.speed import GRID, ball
from sparring.stats.tensorboard import read_curves
from support.peer_steps import ALLOWED_RATIO
from support.ray_cluster import Cluster
from support.side_by_side import SPARRING, free_ports, train
from support.targets import read_config, target_of

# It reports the first summary that reaches the target. The learner counts, so the games need not agree.
_UNTIL_TARGET = """import json, sys, sparring
config, flags, target = json.loads(sys.argv[1])
def watch(progress):
    return progress.statistics.get("Environment/Cumulative Reward", 0) < target
results = sparring.train(config, callbacks=[watch], quiet=True, **flags)
print(json.dumps(results.behaviors["Balance"].step if results.ended_by == "callback" else None))"""


def steps_to_target(cluster, case, seed, **flags):
    config = read_config(case)
    # About 20 episodes near the target.
    config["behaviors"]["Balance"]["summary_freq"] = 2000
    flags |= {"env": "practice:Balance", "num_envs": 4, "seed": seed, "base_port": free_ports(4)}
    with tempfile.TemporaryDirectory() as scratch:
        arguments = json.dumps([config, flags | {"results_dir": scratch}, target_of("Balance")])
        output = subprocess.check_output([*cluster.prefix, sys.executable, "-c", _UNTIL_TARGET, arguments])
    return json.loads(output.splitlines()[-1]) or math.inf


def learning(cluster):
    holds = True
    for case in ("Balance", "sac/Balance"):
        local = [steps_to_target(cluster, case, seed) for seed in (1, 2, 3)]
        remote = [steps_to_target(cluster, case, seed, ray_address=cluster.address) for seed in (1, 2, 3)]
        ratio = statistics.median(remote) / statistics.median(local)
        holds &= ratio <= ALLOWED_RATIO
        print(f"{case}: on Ray {remote}, local {local}, ratio of medians {ratio:.2f}", flush=True)
    return holds


def learner_costs(run):
    """For each step. Time that it spends waiting, or on starting, is no cost."""
    (folder,) = {each.parent for each in run.glob("*/checkpoint.pt")}
    curves, timers = read_curves(folder), json.loads((run / "run_logs/timers.json").read_text())["children"]
    steps = json.loads((run / "run_logs/training_status.json").read_text())[folder.name]["final_checkpoint"]["steps"]
    received = curves["Ray/Bytes Received"]
    busy = {name: part["total"] / steps for name, part in timers.items() if name not in ("waiting", "starting")}
    lag = statistics.fmean(curves["Policy/Lag"].values())
    return {"bytes": sum(received.values()) / max(received), "busy": sum(busy.values()), "lag": lag}


def rate(cluster):
    """The players time themselves, from their first action to their last."""
    shares = []
    for game, agents, games, block in (("Balance", 12, 16, ball()), ("Grid", 9, 2, GRID | {"summary_freq": 1000})):
        ideal = games * agents / 0.05
        config = {"behaviors": {game: block | {"max_steps": int(60 * ideal)}}}
        command = [*cluster.prefix, *SPARRING, "--ray-address", cluster.address]
        reports, _ = train(command, config, ["--game", game, "--sleep", 50], games=games, inspect=learner_costs)
        speed, costs = sum(each["steps"] / each["seconds"] for each in reports), reports[0]
        shares.append(speed / ideal)
        print(
            f"{game}, {games} games: {speed:,.0f} steps/s, {speed / ideal:.1%} of the ideal. Each step is "
            f"{costs['bytes']:,.0f} bytes and {costs['busy'] * 1e6:,.0f} microseconds of the learner's time, so it "
            f"is the limit at {games / ideal / costs['busy']:.1f} such games. Lag: {costs['lag']:.2f} updates.",
            flush=True,
        )
    return 0.8 <= shares[0] <= 1


def recovery(cluster):
    """Each node has room for two of the four games, so the lost ones must wait for the new node."""
    block = {
        "trainer_type": "ppo",
        "hyperparameters": {"batch_size": 128, "buffer_size": 2048},
        "network_settings": {"hidden_units": 16, "num_layers": 1},
        "max_steps": 10**9,
        "time_horizon": 8,
        "summary_freq": 1500,
    }
    flags = ["--ray-address", cluster.address, "--num-envs", 4, "--base-port", free_ports(4), "--seed", 1]
    flags += ["--torch-device", "cpu", "--env", "practice:Balance", "--env-args", "--sleep", 50]

    def wait_for(text, times=1):
        deadline = time.monotonic() + 120
        while log.read_text().count(text) < times:
            if process.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"The trainer did not print {text!r} {times} times:\n{log.read_text()[-3000:]}")
            time.sleep(0.1)

    def speed():
        """Over the next summaries, by the trainer's own clock."""
        wait_for("Step: ", times=log.read_text().count("Step: ") + 7)
        found = re.findall(r"Step: (\d+)\. Time Elapsed: ([\d.]+)", log.read_text())
        (first, since), (last, until) = (map(float, found[index]) for index in (-6, -1))
        return (last - first) / (until - since)

    with tempfile.TemporaryDirectory() as scratch, (log := Path(scratch, "log")).open("w") as output:
        Path(scratch, "config.yaml").write_text(yaml.safe_dump({"behaviors": {"Balance": block}}))
        command = [*cluster.prefix, *SPARRING, "config.yaml", *map(str, flags)]
        process = subprocess.Popen(command, cwd=scratch, stdout=output, stderr=subprocess.STDOUT)
        try:
            wait_for("Connected to Unity", times=4)
            full = speed()
            cluster.remove_node(cluster.nodes[1])
            wait_for("Lost the games")
            half = speed()
            cluster.add_node(cpus=2)
            wait_for("Connected to Unity", times=6)
            again = speed()
        finally:
            process.kill()
            process.wait()
    print(f"{full:.0f} steps/s with two nodes, {half:.0f} with one, and {again:.0f} with a new second one", flush=True)
    return half < 0.6 * full and again > 0.85 * full


def on_two_nodes(check, cpus):
    with Cluster() as cluster:
        cluster.add_node(cpus=cpus)
        cluster.add_node(cpus=cpus)
        return check(cluster)


def main(names):
    checks = {"learning": (learning, 8), "rate": (rate, 8), "recovery": (recovery, 2)}
    if not set(names) <= set(checks):
        sys.exit(__doc__)
    held = [on_two_nodes(*checks[name]) for name in names or checks]
    sys.exit(not all(held))


if __name__ == "__main__":
    main(sys.argv[1:])
