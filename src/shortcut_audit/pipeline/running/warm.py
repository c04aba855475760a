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
# A pool of threads would not survive the fork, so each job starts its own.
ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL", "NUMEXPR")}


def start_server() -> str | None:
    """Starts the server and returns its address, which only this user can reach."""
    # Neither macOS's libraries nor a GPU's driver survive a fork.
    forkable = sys.platform == "linux" and not any(Path(driver).exists() for driver in GPU_DRIVERS)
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
    """Runs the job on the server. Returns its exit status, or None if no server answers."""
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(address)
            socket.send_fds(connection, [b"."], [0, 1, 2])
            connection.sendall(json.dumps({"argv": argv, "env": dict(os.environ)}).encode() + b"\n")
        except OSError:
            return None
        with contextlib.suppress(OSError):
            if status := connection.recv(1):
                return status[0]
    print("The job was killed, most likely for memory. Try fewer cores.", file=sys.stderr)
    return 1


def serve(descriptor: int) -> int:
    """Serves jobs until Snakemake, which holds this process's standard input open, has ended."""
    listener, workers = socket.socket(fileno=descriptor), list[int]()
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        connection, _ = listener.accept()
        _, streams, _, _ = socket.recv_fds(connection, 1, 3)
        with connection, connection.makefile("rb") as text:
            if (message := text.readline()).endswith(b"\n"):
                _import_for((request := json.loads(message))["argv"])
                if not (worker := os.fork()):
                    listener.close()
                    _work(connection, streams, request)
                workers.append(worker)
        for stream in streams:
            os.close(stream)
        workers = [pid for pid in workers if not os.waitpid(pid, os.WNOHANG)[0]]
    for worker in workers:
        os.waitpid(worker, 0)
    return 0


def _option(argv: list[str], name: str) -> dict[str, Any]:
    return json.loads(argv[argv.index(name) + 1])


def _import_for(argv: list[str]) -> None:
    job, setup = _option(argv, "--job"), _option(argv, "--setup")
    with contextlib.suppress(Exception):  # The job meets the error again, and reports it.
        importlib.import_module("shortcut_audit.pipeline.running.runner")
        importlib.import_module(job["module"])
        for name in setup.get("imports", []) if "torch" in sys.modules else []:
            importlib.import_module(name)
        if "shortcut_audit.models.optimisation" in sys.modules:
            # Each job's optimiser would spend a second on this import.
            importlib.import_module("torch._dynamo")
    gc.freeze()


def _work(connection: socket.socket, streams: list[int], request: dict[str, Any]) -> NoReturn:
    # The import is here so that a job's client process need not wait for it.
    from shortcut_audit.pipeline.running.runner import run

    try:
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
        os.environ.update(request["env"])
        _use_threads(_option(request["argv"], "--setup")["threads"])
        tempfile.tempdir, descriptor = None, connection.fileno()
        # A pool's worker must not keep the connection open for a job that has died.
        os.register_at_fork(after_in_child=lambda: os.closerange(descriptor, descriptor + 1))
        end_after(lambda: connection.recv(1))
        connection.sendall(bytes([run(request["argv"])]))
    finally:
        os._exit(0)


def _use_threads(count: int) -> None:
    """The libraries that are loaded have read the server's variables, and not the job's."""
    if count > 1:
        from threadpoolctl import threadpool_limits

        threadpool_limits(count)
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(count)
