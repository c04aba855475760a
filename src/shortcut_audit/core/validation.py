"""Checks settings against their schema, with a line for each mistake."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.settings import Part


def validated(kind: type[Part], raw: Mapping[str, Any], heading: str) -> Part:
    try:
        return kind.model_validate(raw)
    except ValidationError as error:
        problems = "\n".join(f"  {_describe(problem)}" for problem in error.errors())
        raise AuditError(f"{heading}\n{problems}") from None


def _describe(problem: ErrorDetails) -> str:
    where = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in problem["loc"])
    if problem["type"] == "value_error":
        what = problem["msg"].removeprefix("Value error, ")
    elif problem["type"] == "missing":
        what = "this key is required."
    elif problem["type"] == "model_type":
        what = f"expected keys with values, but got {problem['input']!r}."
    else:
        what = f"{problem['msg']}, but got {problem['input']!r}."
    return f"{where.lstrip('.') or 'study'}: {what}"
