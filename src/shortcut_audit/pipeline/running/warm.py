"""A process that imports each step once, and forks for every job of a local run.

Importing torch anew for each job would take a fifth of a small study's time. The job's own process
hands its arguments and streams over, and waits for the exit status.
"""

import atexit
import contextlib
import gc
import importlib
import json
import os
import select
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NoReturn

from shortcut_audit.pipeline.running.locks import end_after

LAUNCH = str(Path(__file__).with_name("launch.py"))
GPU_DRIVERS = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")
# Libraries read these as they load, so only jobs of one thread are served.
ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL", "NUMEXPR")}


def start_server() -> str | None:
    """Its address, which only this user can reach."""
    # Neither macOS's libraries nor a GPU's driver survive a fork.
    forkable = sys.platform == "linux" and not any(Path(own).exists() for own in GPU_DRIVERS)
    if not forkable or os.environ.get("SHORTCUT_AUDIT_COLD"):
        return None
    folder = tempfile.TemporaryDirectory()
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            listener.bind(address := f"{folder.name}/jobs")
        except OSError:  # The path is too long for a socket.
            return None
        listener.listen(1024)
        server = subprocess.Popen(
            [sys.executable, LAUNCH, "--serve", str(listener.fileno())],
            stdin=subprocess.PIPE,
            pass_fds=[listener.fileno()],
            env=os.environ | ONE_THREAD,
        )
    atexit.register(folder.cleanup)
    atexit.register(server.communicate)
    return address


def hand_over(address: str, argv: list[str]) -> int | None:
    """The job's exit status, or None if no server answers."""
    with socket.socket(socket.AF_UNIX) as line:
        try:
            line.connect(address)
            socket.send_fds(line, [b"."], [0, 1, 2])
            line.sendall(json.dumps({"argv": argv, "env": dict(os.environ)}).encode() + b"\n")
        except OSError:
            return None
        with contextlib.suppress(OSError):
            if status := line.recv(1):
                return status[0]
    print("The job was killed, most likely for memory. Try fewer cores.", file=sys.stderr)
    return 1


def serve(descriptor: int) -> int:
    """Until Snakemake, which holds our input open, has ended."""
    listener, workers = socket.socket(fileno=descriptor), list[int]()
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        line, _ = listener.accept()
        _, streams, _, _ = socket.recv_fds(line, 1, 3)
        with line, line.makefile("rb") as text:
            if (request := text.readline()).endswith(b"\n"):
                _import_for((asked := json.loads(request))["argv"])
                if not (worker := os.fork()):
                    listener.close()
                    _work(line, streams, asked)
                workers.append(worker)
        for stream in streams:
            os.close(stream)
        workers = [own for own in workers if not os.waitpid(own, os.WNOHANG)[0]]
    for worker in workers:
        os.waitpid(worker, 0)
    return 0


def _import_for(argv: list[str]) -> None:
    module = json.loads(argv[argv.index("--job") + 1])["module"]
    with contextlib.suppress(Exception):  # The job meets the error again, and reports it.
        importlib.import_module("shortcut_audit.pipeline.running.runner")
        importlib.import_module(module)
        if "shortcut_audit.models.optimisation" in sys.modules:
            importlib.import_module("torch._dynamo")  # Each optimiser would, for a second.
    gc.freeze()


def _work(line: socket.socket, streams: list[int], asked: dict[str, Any]) -> NoReturn:
    from shortcut_audit.pipeline.running.runner import (
        run,  # A job's own process need not wait for it.
    )

    try:
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
        os.environ.update(asked["env"])
        tempfile.tempdir, descriptor = None, line.fileno()
        # A pool's worker must not keep the line open for a job that has died.
        os.register_at_fork(after_in_child=lambda: os.closerange(descriptor, descriptor + 1))
        end_after(lambda: line.recv(1))
        line.sendall(bytes([run(asked["argv"])]))
    finally:
        os._exit(0)
