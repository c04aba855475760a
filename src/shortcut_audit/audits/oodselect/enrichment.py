"""Which classes, attributes and simple properties a subset has more or less of."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.oodselect.contrasts import contrasts
from shortcut_audit.core.summaries import summary_table
from shortcut_audit.data.config.dataset import TEXT
from shortcut_audit.data.levels import levels_of
from shortcut_audit.data.splits import attribute_names

MEANS = dict.fromkeys(("subset", "others", "effect_size", "p_adjusted"), "float64")
KEYS = {"shift": "str", "size": "Int64", "kind": "str", "name": "str", "level": "str"} | MEANS
RIM_SHARE = 0.12


def enrichment(rows: pd.DataFrame, images: NDArray[np.uint8] | None, seed: int) -> pd.DataFrame:
    """Tests the output of `compared_rows`. One Holm correction covers the whole table."""
    columns = [(keys, column) for keys, column in _columns(rows, images) if column.nunique() > 1]
    values = np.reshape(
        [column.to_numpy(float) for _, column in columns], (len(columns), len(rows))
    ).T
    results = zip(columns, contrasts(values, rows, seed) if columns else [], strict=True)
    return summary_table((keys | row for (keys, _), row in results), KEYS)


def image_properties(image: NDArray[np.uint8]) -> dict[str, float]:
    """Measures simple properties of an image, in grey levels."""
    colours = image.astype(np.float32)
    grey, rim = colours.mean(axis=0), max(1, round(RIM_SHARE * image.shape[-1]))
    middle = grey[rim:-rim, rim:-rim]
    properties = {
        "brightness": grey.mean(),
        "contrast": grey.std(),
        "fine detail": sum(np.abs(np.diff(grey, 2, axis)).mean() for axis in (0, 1)) / 2,
        "darkness of the rim": middle.mean()
        - (grey.sum() - middle.sum()) / (grey.size - middle.size),
    }
    if len(colours) == 3:
        red, green, blue = colours.mean(axis=(1, 2))
        properties |= {
            "red over green": red - green,
            "yellow over blue": (red + green) / 2 - blue,
            "saturation": np.ptp(colours, axis=0).mean(),
        }
    return properties


def text_properties(text: str) -> dict[str, float]:
    return {
        "words": len(text.split()),
        "capitals in 100 characters": 100 * sum(map(str.isupper, text)) / len(text),
        "question marks": text.count("?"),
        "exclamation marks": text.count("!"),
    }


def _columns(
    rows: pd.DataFrame, images: NDArray[np.uint8] | None
) -> Iterator[tuple[dict[str, str], pd.Series]]:
    for name in sorted(rows["class_name"].unique()):
        yield {"kind": "class", "name": "class", "level": name}, rows["class_name"] == name
    for name in attribute_names(rows):
        levels = pd.Series(levels_of(rows[name], rows["group_id"]))
        for level in levels.cat.categories:
            yield {"kind": "attribute", "name": name, "level": level}, levels == level
    if images is None:
        properties = list(map(text_properties, rows[TEXT]))
    else:
        properties = [image_properties(images[row]) for row in rows.index]
    for name, values in pd.DataFrame(properties).items():
        yield {"kind": "property", "name": name}, values
