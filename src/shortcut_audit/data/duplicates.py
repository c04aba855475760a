"""Finds copies of one sample, in time that grows linearly with the number of samples."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.core.text import fold
from shortcut_audit.core.workspace import progress
from shortcut_audit.data.config.dataset import TASK, TEXT
from shortcut_audit.data.embeddings import digests_of
from shortcut_audit.data.splits import attribute_names

FREQUENCIES = 16
MIN_SIMILARITY = 0.95
# Locality-sensitive hashing: pairs are sought among images whose signatures have the same signs
# along some random directions.
ROUNDS = 64
SIGNS = 20
NEIGHBOURS = 4
PIXELS_PER_BLOCK = 1 << 22
PAIRS_PER_BLOCK = 20_000
# Scores with no more decimals than this are often equal by chance.
ROUND_DECIMALS = 4
# Unless they occur this often, and no other lies within this many steps.
MIN_RECURRENCE = 4
ISOLATION = 1.5
FLOAT32_ERROR = 1e-7
# Equal scores mean copies if this share of them goes with equal labels and attributes.
MIN_AGREEMENT = 0.9
PAIR = ["sample_id", "other_id"]
NO_DUPLICATES = pd.DataFrame(columns=[*PAIR, "kind"], dtype="str").assign(similarity=1.0)


def find_duplicates(images: NDArray[np.uint8], ids: pd.Series) -> pd.DataFrame:
    """Returns `sample_id, other_id, kind, similarity` for each pair of copies.

    An exact copy is paired with the first image that equals it.
    """
    ids, digests = ids.astype("str").reset_index(drop=True), digests_of(images)
    distinct = np.flatnonzero(~digests.duplicated())
    pairs, similarity = _similar_pairs(signatures(images, distinct))
    near = pd.DataFrame(ids.to_numpy()[distinct[pairs]], columns=PAIR, dtype="str")
    tables = exact_pairs(ids, digests), near.assign(kind="near", similarity=similarity)
    return pd.concat(tables, ignore_index=True)


def signatures(images: NDArray[np.uint8], rows: NDArray[np.intp]) -> NDArray[np.float32]:
    """Unit vectors of each image's lowest cosine frequencies, blind to brightness and contrast.

    Each frequency is standardised over the dataset. Otherwise all chests would look alike.
    """
    side = images.shape[-1]
    orders = np.arange(FREQUENCIES)
    basis = np.cos(np.pi * np.outer(orders, np.arange(side) + 0.5) / side).astype(np.float32)
    # Without these weights, coarse shading would decide the length of an image's vector.
    weights = np.hypot(*np.meshgrid(orders, orders)).astype(np.float32)
    vectors = np.empty((len(rows), FREQUENCIES**2 - 1), dtype=np.float32)
    step = max(1, PIXELS_PER_BLOCK // side**2)
    blocks = [slice(start, start + step) for start in range(0, len(rows), step)]
    for block in blocks:
        grey = images[rows[block]].mean(axis=1, dtype=np.float32)
        vectors[block] = _unit((basis @ grey @ basis.T * weights).reshape(len(grey), -1)[:, 1:])
    sample = vectors[:: max(1, len(rows) // 10_000)]
    centre, spread = sample.mean(axis=0), sample.std(axis=0)
    for block in blocks:
        vectors[block] = _unit((vectors[block] - centre) / (spread + spread.mean() / 4 + 1e-9))
    return vectors


def _unit(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9)


def _similar_pairs(vectors: NDArray[np.float32]) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    rng = np.random.default_rng(0)
    similarity_of: dict[tuple[int, int], float] = {}
    for _ in progress(range(ROUNDS), ROUNDS, "searching for duplicates"):
        directions = rng.normal(size=(vectors.shape[1], SIGNS)).astype(np.float32)
        keys = (vectors @ directions > 0) @ (1 << np.arange(SIGNS))
        order = np.argsort(keys, kind="stable")
        for gap in range(1, NEIGHBOURS + 1):
            pairs = np.stack([order[:-gap], order[gap:]], axis=1)
            pairs = pairs[keys[pairs[:, 0]] == keys[pairs[:, 1]]]
            for block in np.array_split(pairs, 1 + len(pairs) // PAIRS_PER_BLOCK):
                similarity = np.einsum("ij,ij->i", vectors[block[:, 0]], vectors[block[:, 1]])
                near = similarity >= MIN_SIMILARITY
                similarity_of.update(
                    zip(map(tuple, block[near].tolist()), similarity[near], strict=True)
                )
    ranked = sorted(similarity_of, key=lambda pair: (-similarity_of[pair], pair))
    similarities = np.array([similarity_of[pair] for pair in ranked], dtype=float)
    return np.array(ranked, dtype=np.intp).reshape(-1, 2), similarities


def repeated_texts(rows: pd.DataFrame) -> pd.DataFrame:
    """Finds the texts that differ only in letter case and spacing."""
    return exact_pairs(rows["sample_id"], rows[TEXT].map(fold))


def score_hashes(scores: pd.DataFrame) -> pd.Series:
    """Hashes each row of scores, unless they are so round or extreme as to recur by chance."""
    values = scores.to_numpy(float, na_value=np.nan)
    is_precise = np.abs(values - values.round(ROUND_DECIMALS)) > FLOAT32_ERROR
    is_extreme = np.minimum(np.abs(values), np.abs(1 - values)) < 10.0**-ROUND_DECIMALS
    for number, column in enumerate(values.T):
        is_precise[:, number] |= _is_isolated(column)
    hashes = pd.Series(pd.NA, scores.index, "UInt64")
    if (is_distinctive := (is_precise & ~is_extreme).any(axis=1)).any():
        hashes[is_distinctive] = pd.util.hash_pandas_object(scores[is_distinctive], index=False)
    return hashes


def _is_isolated(scores: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Finds the round scores that recur although their neighbours on the grid never occur."""
    distinct, positions, counts = np.unique(scores, return_inverse=True, return_counts=True)
    gaps = np.diff(distinct, prepend=-np.inf, append=np.inf)
    gaps[np.isnan(gaps)] = np.inf
    # Votes and rounded scores lie on a grid, whose step is the smallest gap.
    is_apart = np.minimum(gaps[:-1], gaps[1:]) > ISOLATION * gaps.min()
    return (is_apart & (counts >= MIN_RECURRENCE))[positions]


def repeated_rows(samples: pd.DataFrame, hashes: pd.Series) -> pd.DataFrame:
    """Finds the rows of a table of predictions that stand for one image.

    They have the same scores, labels and attributes. A model with few distinct scores also gives
    them to rows that differ otherwise, and then no row counts as a copy.
    """
    is_repeated = hashes.notna() & hashes.duplicated(keep=False)
    rows, hashes = samples[is_repeated], hashes[is_repeated]
    labels = ["label", *(name for name in rows if name.startswith(TASK))]
    facts = rows[[*labels, *attribute_names(rows)]]
    versions = pd.util.hash_pandas_object(facts, index=False).groupby(hashes)
    if not (versions.nunique() == 1).mean() >= MIN_AGREEMENT:
        return NO_DUPLICATES
    agree = versions.transform("nunique") == 1
    return exact_pairs(rows["sample_id"][agree], hashes[agree])


def exact_pairs(ids: pd.Series, contents: pd.Series) -> pd.DataFrame:
    """Pairs each copy with the first sample that has its content."""
    first = ids.groupby(contents).transform("first")
    pairs = pd.DataFrame({"sample_id": first, "other_id": ids})
    return pairs[first != ids].assign(kind="exact", similarity=1.0)
