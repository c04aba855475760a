"""Starts a job with this copy of the package, under any Python.

The package's parent cannot go on the path: it may be the site-packages of another Python.
"""

import gc
import importlib.util
import os
import signal
import sys
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[2]

# This code is outside the guard below, because a pool's workers run this file too.
sys.path = [
    str(Path.cwd()),
    *(entry for entry in sys.path if Path(entry) != Path(__file__).resolve().parent),
]
spec = importlib.util.spec_from_file_location(PACKAGE.name, PACKAGE / "__init__.py")
assert spec is not None
sys.modules[PACKAGE.name] = importlib.util.module_from_spec(spec)


def main(argv: list[str]) -> int:
    from shortcut_audit.core.memory import keep_freed_memory
    from shortcut_audit.pipeline.running.locks import end_with_parent
    from shortcut_audit.pipeline.running.warm import hand_over, serve

    keep_freed_memory()
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends a job as a kill does, silently.
    if argv[0] == "--serve":
        return serve(int(argv[1]))
    end_with_parent()
    if argv[0] == "--server":
        _, address, *argv = argv
        if (status := hand_over(address, argv)) is not None:
            return status
    from shortcut_audit.pipeline.running.runner import run

    return run(argv)


if __name__ == "__main__":
    gc.disable()  # Imports make no garbage, and collecting takes a sixth of their time.
    # Threads that spin while they wait make a job four times as slow on a busy machine.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # What MPS has no kernel for then runs on the CPU.
    os.environ.setdefault("PYTORCH_ENABLE_MPS_FALLBACK", "1")
    os._exit(main(sys.argv[1:]))  # Taking torch apart would cost another second.
