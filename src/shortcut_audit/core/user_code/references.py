"""How a study names a user's function: `file.py:function` or `module:function`."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator


def is_reference(text: str) -> bool:
    module, _, function = text.rpartition(":")
    return bool(module) and function.isidentifier()


def _function(reference: str) -> str:
    if not is_reference(reference):
        raise ValueError("name a file or module with its function, as in nets.py:build.")
    return reference


def code_file(reference: str | None) -> Path | None:
    """The file that holds the function, or None if the reference names a module."""
    module = (reference or "").rpartition(":")[0]
    return Path(module).expanduser() if module.endswith(".py") else None


Function = Annotated[str, AfterValidator(_function)]
