"""Finds the names of a model's outputs, wherever training scripts and exporters store them."""

import ast
import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from shortcut_audit.models.checkpoints import plain

NAME_KEYS = (
    *("class_to_idx", "label2id", "idx_to_class", "id2label"),
    *("class_names", "classes", "label_names", "labels", "names", "pathologies"),
)


def names_in(*holders: Callable[[str], Any]) -> list[str]:
    """Returns the first names found. Each holder returns what it stores under a key, or None."""
    stored = (
        holder(key)
        for spelling in NAME_KEYS
        for key in (spelling, spelling.upper())
        for holder in holders
    )
    return next(filter(None, map(_as_names, stored)), [])


def _as_names(stored: Any) -> list[str]:
    if isinstance(stored, str):  # ONNX holds only text.
        with contextlib.suppress(ValueError, SyntaxError):
            stored = ast.literal_eval(stored)
    if isinstance(stored, str) and "," in stored:
        stored = [name.strip() for name in stored.split(",")]
    if isinstance(stored := plain(stored), dict):
        pairs = [(plain(key), plain(value)) for key, value in stored.items()]
        if all(isinstance(key, str) and str(value).isdecimal() for key, value in pairs):
            pairs = [(value, key) for key, value in pairs]
        name_at = {str(index): name for index, name in pairs}
        stored = [name_at.get(str(index)) for index in range(len(name_at))]
    names = list(map(plain, stored)) if isinstance(stored, list | tuple | np.ndarray) else []
    return list(map(str, names)) if all(isinstance(name, str) for name in names) else []
