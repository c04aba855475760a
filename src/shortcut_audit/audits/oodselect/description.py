"""What a subset has more or less of: classes, attributes, simple properties and phrases.

Everything here works on the rows of `compared_rows`, whose column `_selected` marks the subset.
"""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import stdtr

from shortcut_audit.audits.oodselect.config import Comparison
from shortcut_audit.core.bootstrap import Bootstrap
from shortcut_audit.core.errors import AuditError, listing, suggestion
from shortcut_audit.core.metrics import Floats
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.core.summaries import Row, estimate, missing, summary_table
from shortcut_audit.core.text import fold, value_key
from shortcut_audit.data.config.dataset import TEXT
from shortcut_audit.data.config.shifts import Shift
from shortcut_audit.data.domains import held_out, source_rows
from shortcut_audit.data.levels import levels_of
from shortcut_audit.data.samples import class_names, examples_of, labelled
from shortcut_audit.data.splits import attribute_names

MEANS = dict.fromkeys(("subset", "others", "effect_size", "p_adjusted"), "float64")
KEYS = {"shift": "str", "size": "Int64", "kind": "str", "name": "str", "level": "str"} | MEANS
PHRASE_KEYS = {"shift": "str", "phrase": "str", "origin": "str"} | MEANS
# Each side has at most this many samples, which bounds the time of the bootstrap.
MOST_COMPARED = 5000
# At most this share of the subset's groups is spent on proposals.
PROPOSING_SHARE = 1 / 3
# With fewer groups, a standard error is too uncertain for a test.
FEWEST_GROUPS_PER_SET = 5
TOO_FEW_GROUPS = f"one of the two sets has fewer than {FEWEST_GROUPS_PER_SET} groups"
# A rim of this share of the side holds the dark corners that a lens leaves.
RIM_SHARE = 0.12
# A longer item of the proposer's list is prose, and no caption.
LONGEST_PHRASE = 120


def compared_rows(
    samples: pd.DataFrame, shift: Shift, subset: pd.Series, settings: Comparison
) -> pd.DataFrame:
    """Returns the subset's rows, and the rows that they are compared with."""
    pool = held_out(samples, shift)[1]
    inside = pool["sample_id"].isin(subset)
    source = labelled(source_rows(samples, shift), "train", "val", "test")
    sides = [pool[inside], pool[~inside] if settings.against == "rest" else source]
    if settings.within is not None:
        name = class_named(samples, settings.within)
        sides = [side[side["class_name"] == name] for side in sides]
    return pd.concat(
        examples_of(side, MOST_COMPARED).assign(_selected=selected)
        for side, selected in zip(sides, (True, False), strict=True)
    )


def class_named(samples: pd.DataFrame, requested: str) -> str:
    names = class_names(samples)
    if matches := [name for name in names if value_key(name) == value_key(requested)]:
        return matches[0]
    raise AuditError(
        f"oodselect.describe.within is {requested!r}, which is no "
        f"class.{suggestion(requested, names)} The classes are {listing(names)}."
    )


def contrasts(values: Floats, rows: pd.DataFrame, seed: int) -> Iterator[Row]:
    """Yields each column's mean in the `_selected` rows minus its mean in the other rows.

    A test takes the larger of two standard errors. The bootstrap's error misses a rare value that a
    small set happens to lack. The error under the null of equal sets misses a rare value that a
    small set happens to have.
    """
    inside = rows["_selected"].to_numpy(bool)
    sides = np.flatnonzero(inside), np.flatnonzero(~inside)
    groups = min(rows["group_id"].iloc[side].nunique() for side in sides)
    if groups < FEWEST_GROUPS_PER_SET:
        yield from (missing("difference", len(sides[0]), TOO_FEW_GROUPS) for _ in values.T)
        return
    bootstrap = Bootstrap(rows["group_id"], seed)
    selected, others = (bootstrap.mean(values[side], side) for side in sides)
    differences, spread = selected - others, values.std(axis=0) + 1e-12
    weights = np.where(inside, 1 / len(sides[0]), -1 / len(sides[1]))
    standardised = (values - values.mean(axis=0)) / spread
    null_error = spread * _null_standard_error(standardised, weights, rows)
    error = np.maximum(np.nanstd(differences[1:], axis=0), null_error)
    p_values = holm(2 * stdtr(groups - 1, -np.abs(differences[0]) / error))
    for column, replicates in enumerate(differences.T):
        yield estimate("difference", replicates, len(sides[0]), TOO_FEW_GROUPS) | {
            "subset": selected[0, column],
            "others": others[0, column],
            "effect_size": replicates[0] / spread[column],
            "p_adjusted": p_values[column],
        }


def _null_standard_error(standardised: Floats, weights: Floats, rows: pd.DataFrame) -> Floats:
    """Returns the standard error of the weighted sum if the two sets did not differ.

    The samples of a group are taken to have the intraclass correlation that the data show.
    """
    groups = rows["group_id"].to_numpy()
    sums, sizes = pd.DataFrame(standardised).groupby(groups).sum(), np.unique_counts(groups).counts
    products = (sums.to_numpy() ** 2).sum(axis=0) - (standardised**2).sum(axis=0)
    correlation = (products / max(sizes @ (sizes - 1), 1)).clip(0, 1)
    group_term = (pd.Series(weights).groupby(groups).sum() ** 2).sum()
    return np.sqrt((1 - correlation) * (weights @ weights) + correlation * group_term)


def holm(p_values: Floats) -> Floats:
    """Adjusts p-values to control the family-wise error rate (Holm, 1979)."""
    order = np.argsort(p_values)
    rising = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return rising.clip(max=1)[np.argsort(order)]


def enrichment(rows: pd.DataFrame, images: NDArray[np.uint8] | None, seed: int) -> pd.DataFrame:
    """Tests classes, attributes and properties. One Holm correction covers the whole table."""
    columns = [(keys, column) for keys, column in _columns(rows, images) if column.nunique() > 1]
    if not columns:
        return summary_table([], KEYS)
    values = np.array([column.to_numpy(float) for _, column in columns]).T
    results = zip(columns, contrasts(values, rows, seed), strict=True)
    return summary_table((keys | row for (keys, _), row in results), KEYS)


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


def proposal_rows(rows: pd.DataFrame, count: int, seed: int) -> pd.DataFrame:
    """Draws up to `count` rows of each side, one per group. Their groups must not be tested."""
    rows = rows.iloc[
        np.argsort([seed_for(seed, "proposing", sample_id) for sample_id in rows["sample_id"]])
    ]
    sides = [rows[rows["_selected"] == side].drop_duplicates("group_id") for side in (True, False)]
    # The other side's draws must not use up the subset's groups.
    sides[1] = sides[1].sort_values(
        "group_id", key=lambda groups: groups.isin(sides[0]["group_id"]), kind="stable"
    )
    count = min(count, *(int(PROPOSING_SHARE * len(side)) for side in sides))
    return pd.concat(side.head(count) for side in sides)


def unseen_rows(rows: pd.DataFrame, seen: pd.Series, count: int) -> pd.DataFrame:
    """Takes up to `count` rows of each side, from groups that have no `seen` sample."""
    unseen = rows[~rows["group_id"].isin(rows.loc[rows["sample_id"].isin(seen), "group_id"])]
    return unseen.groupby("_selected").head(count)


def request_for(selected: list[str], others: list[str], count: int) -> str:
    first, second = ("\n".join(f"- {caption}" for caption in side) for side in (selected, others))
    return (
        f"Here are captions of two groups of images.\n\nGroup A:\n{first}\n\nGroup B:\n{second}\n\n"
        f"List {count} things that can be seen more often in one group than in the other. "
        "Give each as a caption of a few words, on a numbered line. Do not mention the groups."
    )


def phrases_in(response: str) -> list[str]:
    """Extracts the items of a numbered list, without quotes or Markdown."""
    items = re.findall(r"^\s*\d+[.)][ \t]*(.+)$", response, re.MULTILINE)
    plain = (item.replace("**", "").strip(" \"'“”.:") for item in items)
    return [item for item in plain if 0 < len(item) <= LONGEST_PHRASE]


def origins_of(configured: list[str], proposed: list[str]) -> dict[str, str]:
    """Maps each distinct phrase to its origin: the study or the proposer."""
    first: dict[str, tuple[str, str]] = {}
    for origin, phrases in (("study", configured), ("proposer", proposed)):
        for phrase in phrases:
            first.setdefault(fold(phrase), (phrase, origin))
    return dict(first.values())


def ranked_phrases(
    origins: dict[str, str], similarities: Floats, rows: pd.DataFrame, seed: int
) -> pd.DataFrame:
    """Ranks the phrases from `similarities`, which has the shape images x phrases.

    Phrases that fit the subset better come first, and phrases that fit the other images come last.
    """
    table = summary_table(contrasts(similarities, rows, seed), PHRASE_KEYS)
    table = table.assign(phrase=list(origins), origin=list(origins.values())).astype(PHRASE_KEYS)
    return table.sort_values("value", ascending=False, kind="stable", ignore_index=True)
