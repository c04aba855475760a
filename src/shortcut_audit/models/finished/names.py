"""The names of a model's outputs, in the ways that training scripts and exporters store them."""

import ast
import contextlib
from collections.abc import Callable
from typing import Any

KEYS = (
    *("class_to_idx", "label2id", "idx_to_class", "id2label"),
    *("class_names", "classes", "label_names", "labels", "names", "pathologies"),
)


def names_in(holder: Callable[[str], Any]) -> list[str]:
    """`holder` gives what is stored under a key, or None."""
    return next(filter(None, (_as_names(holder(key)) for key in KEYS)), [])


def _as_names(stored: Any) -> list[str]:
    if isinstance(stored, str):  # ONNX holds only text.
        with contextlib.suppress(ValueError, SyntaxError):
            stored = ast.literal_eval(stored)
    if isinstance(stored, str):
        stored = [name.strip() for name in stored.split(",")]
    if isinstance(stored, dict):
        by_name = all(isinstance(own, int) for own in stored.values())
        places = (
            {str(v): k for k, v in stored.items()}
            if by_name
            else {str(k): v for k, v in stored.items()}
        )
        stored = [places.get(str(place)) for place in range(len(stored))]
    is_list = isinstance(stored, list | tuple) and all(isinstance(own, str) for own in stored)
    return list(stored) if is_list else []
