import numpy as np
import torch

from shortcut_audit.data.conditions import Condition, to_uint8
from shortcut_audit.edits.stored import StoredCounterfactuals

CPU = torch.device("cpu")


def test_a_larger_image_keeps_its_detail_under_a_stored_edit():
    large = np.random.default_rng(0).integers(200, size=(3, 1, 32, 32), dtype=np.uint8)
    small = large[..., ::2, ::2]
    edit = StoredCounterfactuals(
        small[[0, 2]] + np.uint8([10, 20]).reshape(2, 1, 1, 1), small, np.array([0, 2])
    )
    edited = Condition(large, np.array([2]), edit).batch(np.array([0]), CPU)
    np.testing.assert_array_equal(to_uint8(edited), large[[2]] + 20)
