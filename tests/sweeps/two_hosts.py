"""Runs a command beside a Ray cluster of two hosts. `isolated.sh` must be around it.

The host `worker` never sees the folders that are named before `--`. It is cut off and killed when
the file `kill_worker` appears.
"""

import ctypes
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from ray.cluster_utils import Cluster

NET, MOUNT, UTS = 0x40000000, 0x20000, 0x4000000
SMALL = {"num_cpus": 1, "object_store_memory": 80_000_000, "include_dashboard": False}


def worker(cluster, hidden, ready):
    """Namespaces belong to a thread, and pass to the processes that it starts."""
    libc = ctypes.CDLL(None)
    assert libc.setns(os.open("/run/netns/worker", os.O_RDONLY), NET) == 0
    assert libc.unshare(MOUNT | UTS) == 0
    socket.sethostname("worker")
    for folder in hidden:
        subprocess.run(["mount", "-t", "tmpfs", "none", folder], check=True)
    cluster.add_node(node_ip_address="10.77.0.2", **SMALL)
    ready.set()
    while not Path("kill_worker").exists():
        time.sleep(0.1)
    subprocess.run(["ip", "link", "set", "far", "down"], check=True)
    for pid in subprocess.check_output(["ip", "netns", "pids", "worker"]).split():
        with suppress(ProcessLookupError):
            os.kill(int(pid), signal.SIGKILL)


if __name__ == "__main__":
    assert os.getpid() == 1, "Start this through isolated.sh."
    split, ready = sys.argv.index("--"), threading.Event()
    head = {"node_ip_address": "10.77.0.1", "gcs_server_port": 6379} | SMALL
    cluster = Cluster(initialize_head=True, head_node_args=head, shutdown_at_exit=False)
    threading.Thread(target=worker, args=(cluster, sys.argv[1:split], ready), daemon=True).start()
    os._exit(subprocess.call(sys.argv[split + 1 :]) if ready.wait(40) else 99)
