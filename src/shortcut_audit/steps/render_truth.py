"""Renders the phantom's true counterfactuals of a shift's source test images."""

from functools import partial
from pathlib import Path

from shortcut_audit.core.tables import read_table
from shortcut_audit.data.images.array import open_images
from shortcut_audit.generators.interventions import intervene
from shortcut_audit.generators.store import Store
from shortcut_audit.generators.truth import true_counterfactuals
from shortcut_audit.study.dataset import Phantom, Pixels
from shortcut_audit.study.shifts import Shift


def main(
    shift: Shift,
    phantom: Phantom,
    pixels: Pixels,
    seed: int,
    samples: Path,
    images: Path,
    store: Path,
) -> None:
    factual, changed = intervene(read_table(samples), shift, seed)
    redraw = partial(true_counterfactuals, phantom=phantom, pixels=pixels)
    Store(store).write(redraw, factual, changed, shift.attribute, open_images(images))
