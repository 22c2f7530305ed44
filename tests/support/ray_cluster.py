"""A real Ray cluster on this machine, for tests and measurements.

Where the system offers one, it lives in a network namespace with only loopback, so nothing in it can reach out. It
is started as docs/faster.md says, with a token, which lies in a home folder of its own.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from support.side_by_side import free_ports

RAY = shutil.which("ray", path=str(Path(sys.executable).parent))
# SIOCSIFFLAGS brings the namespace's loopback up.
_HOLD = """import fcntl, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH14x", b"lo", 0x41))
print("up", flush=True)
sys.stdin.read()"""
_ENVIRONMENT = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_AUTH_MODE": "token", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1"}


class Cluster(contextlib.ExitStack):
    """A context manager. Put `prefix` before a command to run it where the cluster is."""

    def __enter__(self):
        self.prefix, self.address, self.nodes = [], f"127.0.0.1:{free_ports(1)}", []
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True)))
        if shutil.which("unshare") and shutil.which("nsenter"):
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            holder = self.enter_context(subprocess.Popen(["unshare", "-rn", sys.executable, "-c", _HOLD], **pipes))
            if holder.stdout.readline():
                self.prefix = ["nsenter", "-t", str(holder.pid), "-U", "-n", "--preserve-credentials"]
        self.isolated = bool(self.prefix)
        self.prefix += ["env", *map("=".join, _ENVIRONMENT.items()), f"HOME={self.folder}"]
        return self

    def add_node(self, cpus, before=(), **environment):
        """The first is the head. `before` goes in front of its command."""
        role = [f"--address={self.address}"]
        if not self.nodes:
            subprocess.run([*self.prefix, RAY, "get-auth-token", "--generate"], check=True, capture_output=True)
            role = ["--head", f"--port={self.address.partition(':')[2]}", "--include-dashboard=false"]
            role += [f"--temp-dir={self.folder}", "--disable-usage-stats"]
        # Each has an address of its own, or the trainer might attach itself to one that is to be removed.
        options = ["--block", f"--num-cpus={cpus}", f"--node-ip-address=127.0.0.{len(self.nodes) + 1}"]
        options.append("--object-store-memory=100000000")
        log = self.folder / f"node-{len(self.nodes)}.log"
        # Older versions of Ray keep the machine's address in a file, which each new node overwrites.
        head_address = {path: path.read_bytes() for path in self.folder.glob("session_latest/node_ip_address.json")}
        with log.open("w") as output:
            node = psutil.Popen(
                [*self.prefix, *before, RAY, "start", *role, *options],
                stdout=output,
                stderr=output,
                env=os.environ | environment | {"PYTHONUNBUFFERED": "1"},
            )
        self.nodes.append(node)
        self.callback(self.remove_node, node)
        while "Ray runtime started" not in log.read_text():
            if node.poll() is not None:
                raise RuntimeError(log.read_text())
            time.sleep(0.1)
        for path, content in head_address.items():
            path.write_bytes(content)
        return node

    def remove_node(self, node):
        """As a power cut would."""
        with contextlib.suppress(psutil.NoSuchProcess):
            for process in (node, *node.children(recursive=True)):
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.send_signal(signal.SIGKILL)
        node.wait()
