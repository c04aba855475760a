import numpy as np
import pytest
import torch

from shortcut_audit.data.conditions import Condition, to_uint8
from shortcut_audit.edits.markers import Stamp, draw_marker
from shortcut_audit.edits.stored import Stored
from shortcut_audit.study.shortcut import Marker

CPU = torch.device("cpu")


@pytest.mark.parametrize("background", [0, 255])
def test_a_marker_shows_on_any_background_and_only_inside_its_mask(background):
    images = np.full((2, 3, 64, 64), background, np.uint8)
    condition = Condition(images, np.arange(2), Stamp(Marker(), np.array([False, True])))
    changed = to_uint8(condition.batch(np.arange(2), CPU)) != images
    mask = draw_marker(Marker(), 64)[1].numpy()
    assert not changed[0].any()
    assert changed[1][:, mask].any()
    assert not changed[1][:, ~mask].any()


def test_a_larger_image_keeps_its_detail_under_a_stored_edit():
    large = np.random.default_rng(0).integers(200, size=(3, 1, 32, 32), dtype=np.uint8)
    small = large[..., ::2, ::2]
    edit = Stored(small[[0, 2]] + np.uint8([10, 20]).reshape(2, 1, 1, 1), small, np.array([0, 2]))
    edited = Condition(large, np.array([2]), edit).batch(np.array([0]), CPU)
    np.testing.assert_array_equal(to_uint8(edited), large[[2]] + 20)
