"""A user's own edit: a function from images in [0, 1], N x C x H x W, to others of that shape."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.predictions import custom_name
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.core.user_code.functions import users_function
from shortcut_audit.data.conditions import Edit, Rows
from shortcut_audit.edits.config.perturbations import EditSpec
from shortcut_audit.edits.perturbations import Perturbation, rounded

# An edit may overshoot white, which is clipped. Values far beyond white mean that the function uses
# another scale.
LARGEST_LEVEL = 16


class CustomEdit:
    def __init__(self, name: str, function: str | Callable[[Tensor], Any], seed: int) -> None:
        self._name, self._seed = name, seed
        self._function = users_function(function) if isinstance(function, str) else function

    def __call__(self, batch: Tensor, rows: Rows) -> Tensor:
        try:
            with torch.random.fork_rng([]):
                torch.default_generator.manual_seed(seed_for(self._seed, int(rows[0])))
                result = self._function(batch.cpu().clone())
            edited = (result if torch.is_tensor(result) else torch.tensor(np.array(result))).to(
                batch
            )
        except Exception as error:  # It is the user's code.
            raise AuditError(
                f"The edit {self._name} failed with {error!r}. It takes a tensor of N x C x H x W "
                "floats from 0 to 1, and returns one of the same shape."
            ) from error
        if edited.shape != batch.shape:
            raise AuditError(
                f"The edit {self._name} turns the shape {list(batch.shape)} into "
                f"{list(edited.shape)}. Return the shape that the edit receives."
            )
        if not edited.abs().max() <= LARGEST_LEVEL:
            raise AuditError(
                f"The edit {self._name} returns values up to {edited.abs().max():.3g}. Return "
                "floats from 0 to 1."
            )
        return rounded(edited)


def edits_of(tests: Mapping[str, EditSpec | Callable[[Tensor], Any]], seed: int) -> dict[str, Edit]:
    """The perturbations and the user's edits, each under the name of its test."""
    return {
        test: Perturbation(*spec, seed)
        if isinstance(spec, tuple)
        else CustomEdit(test.removeprefix(custom_name("")), spec, seed)
        for test, spec in tests.items()
    }
