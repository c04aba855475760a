"""Starts a job with this copy of the package, under any Python.

The package's parent cannot go on the path: it may be the site-packages of another Python.
"""

import gc
import importlib.util
import sys
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]

# Outside the guard below, because a pool's workers run this file too.
sys.path = [str(Path.cwd()), *(own for own in sys.path if Path(own) != PACKAGE / "running")]
spec = importlib.util.spec_from_file_location(PACKAGE.name, PACKAGE / "__init__.py")
assert spec is not None
sys.modules[PACKAGE.name] = importlib.util.module_from_spec(spec)

if __name__ == "__main__":
    gc.disable()  # Imports make no garbage, and searching for it takes a sixth of their time.
    from shortcut_audit.running.runner import main

    main()
