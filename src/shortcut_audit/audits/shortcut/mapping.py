"""Maps test images in a random order, until the energies are known well enough.

The energies have no limit to be held against. So the rule looks at their intervals' widths and not
at where they lie, which leaves the intervals their level (Chow and Robbins, 1965).
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.shortcut.energy import Maps, energy_scores, image_energies
from shortcut_audit.core.bootstrap import Bootstrap
from shortcut_audit.core.estimates import Z_95
from shortcut_audit.core.predictions import CLEAN, marked_name
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.samples import examples_of, labelled
from shortcut_audit.edits.config import Marker
from shortcut_audit.edits.markers import Stamp
from shortcut_audit.models.heat_maps import grad_cam
from shortcut_audit.models.torch_classifier import TorchClassifier

# An interval may reach this share of its energy to either side, or of 1 if the energy is lower.
PRECISION = 0.1
# Each interim analysis adds this many images, which makes its bootstrap cheap beside the maps.
STEP = 500
# Fewer values than this say little of their spread.
MIN_VALUES = 50


def mapped_evidence(
    classifier: TorchClassifier,
    samples: pd.DataFrame,
    images: NDArray[np.uint8],
    anatomy: NDArray[np.uint8],
    markers: list[Marker],
    label: int,
    stop_early: bool,
) -> tuple[dict[str, Maps], pd.DataFrame]:
    """Returns each condition's maps and the energies. An image that was not needed has NaNs."""
    test, stamps = labelled(samples, "test"), {m.name: Stamp(m, samples) for m in markers}
    edits = {CLEAN: None} | {marked_name(name): stamp for name, stamp in stamps.items()}
    order = examples_of(test, len(test)).index.to_numpy()
    has_anatomy = len(anatomy) > 0 and any(anatomy[row].any() for row in order)
    cams: dict[str, Maps] = {}
    parts: dict[str, list[pd.DataFrame]] = {name: [] for name in stamps}
    for start in range(0, len(order), STEP):
        rows = np.sort(order[start : start + STEP])
        maps = {
            name: grad_cam(classifier, Condition(images, rows, edit), label)
            for name, edit in edits.items()
        }
        for name, values in maps.items():
            if name not in cams:
                cams[name] = np.full((len(test), *values.shape[1:]), np.nan, np.float32)
            cams[name][test.index.get_indexer(rows)] = values
        for name, stamp in stamps.items():
            marked = maps[marked_name(name)]
            for block in Condition(images, rows).in_order():
                own = rows[block]
                body = anatomy[own, 0] if len(anatomy) else np.zeros((len(own), 1, 1), np.uint8)
                regions = stamp.masks(own, images.shape[-1]), body
                energies = image_energies(maps[CLEAN][block], marked[block], *regions)
                ids = {"sample_id": samples["sample_id"].to_numpy()[own], "marker": name}
                parts[name].append(energies.assign(**ids).set_axis(own))
        tables = [pd.concat(own).sort_index() for own in parts.values()]
        if stop_early and all(_is_precise(test, own, label, has_anatomy) for own in tables):
            break
    return cams, pd.concat(tables)


def _is_precise(test: pd.DataFrame, energies: pd.DataFrame, label: int, has_anatomy: bool) -> bool:
    """The controls do not count: a model that relies on the marker has few maps without it."""
    scores = energy_scores(test, energies, label, Bootstrap(test["group_id"], 0, draws=200))
    watched = ["marker_energy", "anatomy_energy"] if has_anatomy else ["marker_energy"]
    return all(
        score.n >= MIN_VALUES
        and Z_95 * np.nanstd(score.replicates[1:]) <= PRECISION * max(score.replicates[0], 1)
        for score in (scores[name] for name in watched)
    )
