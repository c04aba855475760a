import numpy as np
import pytest
import torch
from helpers import samples_table
from PIL import Image
from pydantic import ValidationError

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.conditions import Condition, to_uint8
from shortcut_audit.edits.config import Marker
from shortcut_audit.edits.injection import require_visible
from shortcut_audit.edits.markers import Stamp

SAMPLES = samples_table([0] * 200)
ROWS = np.arange(200)


def stamped(marker, background=100, channels=3, size=64, marked=None):
    images = np.full((len(ROWS), channels, size, size), background, np.uint8)
    stamp = Stamp(marker, SAMPLES, marked)
    return Condition(images, ROWS, stamp).batch(ROWS, torch.device("cpu")), stamp.masks(ROWS, size)


@pytest.mark.parametrize("kind", ["corner", "side", "ruler", "text"])
@pytest.mark.parametrize(("channels", "size"), [(1, 64), (3, 100)])
def test_the_mask_is_exactly_what_the_marker_touches(kind, channels, size):
    marker, flags = Marker(kind=kind, jitter=0.05, opacity=0.7), ROWS % 2 == 0
    (dark, masks), (bright, _) = (
        stamped(marker, level, channels, size, flags) for level in (0, 255)
    )
    touched = ((dark != 0) | (bright != 1)).any(dim=1).numpy()
    np.testing.assert_array_equal(touched, masks & flags[:, None, None])
    assert masks.any(axis=1).sum(axis=1).max() <= round(marker.size * size)
    assert len(set(masks.sum(axis=(1, 2)))) == 1


@pytest.mark.parametrize(
    ("position", "corner"),
    [("top_right", (2, 88)), ("bottom", (88, 45)), ("left", (45, 2)), ((0.25, 0.75), (70, 20))],
)
def test_position(position, corner):
    masks = stamped(Marker(position=position), size=100)[1]
    assert tuple(np.argwhere(masks[0])[0]) == corner
    assert masks[0].sum() == 100


def test_jitter_covers_its_range_and_belongs_to_the_image():
    marker = Marker(position="centre", jitter=0.03)
    masks = stamped(marker, size=100)[1]
    corners = np.array([np.argwhere(mask)[0] for mask in masks])
    assert set(corners[:, 0]) == set(corners[:, 1]) == set(range(42, 49))
    np.testing.assert_array_equal(Stamp(marker, SAMPLES[::-1]).masks(ROWS, 100), masks[::-1])


def test_a_bitmap_keeps_its_shape_and_colour_and_blends_by_opacity(tmp_path):
    drawing = np.full((60, 60, 3), 8, np.uint8)
    drawing[10:50, 20:40] = (200, 100, 0)
    Image.fromarray(drawing).save(tmp_path / "logo.png")
    images, masks = stamped(Marker(file=tmp_path / "logo.png", opacity=0.5), size=100)
    assert (masks[0].any(axis=0).sum(), masks[0].any(axis=1).sum()) == (10, 20)
    assert np.unique(to_uint8(images)[0][:, masks[0]], axis=1).T.tolist() == [[150, 100, 50]]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"size": 0.03}, "under 3 px"),
        ({"kind": "text", "text": "PORTABLE AP SEMI-ERECT"}, "under 4 px"),
        ({"position": (0.98, 0.5)}, "cropped"),
        ({"kind": "ruler", "jitter": 0.15}, "cropped"),
        ({"kind": "side", "size": 0.6}, "cropped"),
    ],
)
def test_a_marker_that_would_be_lost_is_refused(settings, message):
    with pytest.raises(AuditError, match=message):
        stamped(Marker(**settings))


def test_hairlines_that_shrink_away_are_refused(tmp_path):
    Image.fromarray(np.eye(200, dtype=bool)).save(tmp_path / "line.png")
    with pytest.raises(AuditError, match="fades away"):
        stamped(Marker(file=tmp_path / "line.png"))


def test_white_on_white_is_refused():
    white = np.full((200, 3, 64, 64), 255, np.uint8)
    require_visible("corner", white, to_uint8(stamped(Marker(), 255)[0]))
    with pytest.raises(AuditError, match="side cannot be seen"):
        require_visible("side", white, to_uint8(stamped(Marker(kind="side"), 255)[0]))


def test_letters_that_the_font_lacks_are_refused():
    with pytest.raises(ValidationError, match="in a bitmap"):
        Marker(kind="text", text="左")
