"""On the PYTHONPATH, this notes the CPU time of imports that a step makes while it works."""

import builtins
import os
import sys
import time

plain = builtins.__import__


def timed(name, globals=None, locals=None, fromlist=(), level=0):
    current = getattr(sys.modules.get("shortcut_audit.core.workspace"), "CURRENT", None)
    if not (current and current.get()):
        return plain(name, globals, locals, fromlist, level)
    builtins.__import__, start = plain, time.thread_time()
    try:
        return plain(name, globals, locals, fromlist, level)
    finally:
        builtins.__import__ = timed
        if (spent := time.thread_time() - start) > 0.001:
            with open(os.environ["LATE_IMPORTS"], "a") as file:  # noqa: PTH123
                print(spent, name, file=file)


builtins.__import__ = timed
