"""What the search finds without a shift.

Any large pool holds samples on which better models do worse: mislabelled and ambiguous ones, and
samples of a class that the better models favour less.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.oodselect.config import Search
from shortcut_audit.audits.oodselect.evidence import (
    CLASS_MIX,
    CONSTANT,
    ON_SOURCE,
    ON_TARGET,
    Panel,
)
from shortcut_audit.audits.oodselect.objective import Members, Models
from shortcut_audit.audits.oodselect.parts import PARTS
from shortcut_audit.audits.oodselect.sizes import SMALLEST_DEFAULT, Quotas
from shortcut_audit.audits.oodselect.tuning import tuned_scores
from shortcut_audit.audits.oodselect.zoo import HeldOut, Zoo
from shortcut_audit.core.bootstrap import Replicates
from shortcut_audit.core.metrics import Floats, Integers
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.core.summaries import Row, estimate, missing
from shortcut_audit.core.workspace import progress

SMALLEST_POOL, FEWEST_REPEATS = 4 * SMALLEST_DEFAULT, 3
NO_SOURCE = "the zoo does not hold its answers on the source's samples"
TOO_FEW_SOURCE_SAMPLES = (
    "too few held-out source samples match the target's classes, or r is not defined on them"
)


def source_control(
    zoo: Zoo, panels: Mapping[str, Panel], share: float, search: Search, seed: int
) -> Iterator[Row]:
    """Repeats the search for this `share` of a pool, on the source and on a matched target."""
    keys = {"method": ON_TARGET, "models": "test"}
    if not zoo.source:
        yield keys | missing("excess", 0, NO_SOURCE)
        return
    numbers = progress(range(search.controls), search.controls, "controls")
    repeats = (_repeat(zoo, zoo.source, panels, share, search, seed_for(seed, n)) for n in numbers)
    defined = [
        repeat for repeat in repeats if repeat and np.isfinite([r[0] for r in repeat[1]]).all()
    ]
    if len(defined) < FEWEST_REPEATS:
        yield keys | missing("excess", 0, TOO_FEW_SOURCE_SAMPLES)
        return
    sizes, pairs = zip(*defined, strict=True)
    keys, (target_r, source_r) = keys | {"size": round(np.mean(sizes))}, np.swapaxes(pairs, 0, 1)
    for method, metric, values in (
        (ON_TARGET, "pearson", target_r),
        (ON_SOURCE, "pearson", source_r),
        (ON_TARGET, "excess", target_r - source_r),
    ):
        spread = _prediction_replicates(values, seed)
        bounded = spread.clip(-1, 1) if metric == "pearson" else spread
        yield (
            keys
            | {"method": method}
            | estimate(metric, bounded, len(values), TOO_FEW_SOURCE_SAMPLES)
        )


def class_mix(panel: Panel, classes: pd.Series, members: Members) -> Iterator[Row]:
    """Yields the r that a subset's mix of classes gives on the other samples of those classes."""
    one_hot = pd.get_dummies(classes).to_numpy().T
    for subset in members if len(one_hot) > 1 else []:
        others = one_hot & ~subset
        others = np.where(others.any(axis=1, keepdims=True), others, one_hot)
        accuracy = one_hot[:, subset].mean(axis=1) @ panel.correctness.accuracy_on(others)
        keys = {"method": CLASS_MIX, "size": subset.sum(), "models": panel.part}
        yield keys | estimate("pearson", panel.pearson(accuracy), len(panel.models), CONSTANT)


def _repeat(
    zoo: Zoo, source: HeldOut, panels: Mapping[str, Panel], share: float, search: Search, seed: int
) -> tuple[int, list[Replicates]] | None:
    """Runs one control.

    Half of the source's groups measure the source accuracy, and the other half is searched.
    """
    rng, source_samples = np.random.default_rng(seed), source.samples
    groups, names = pd.factorize(source_samples.get("group_id", source_samples["sample_id"]))
    searched = rng.permutation(len(names))[groups] % 2 == 1
    classes = [table["class_name"].fillna("") for table in (zoo.samples, source_samples)]
    target_rows, source_rows = _matched(classes[0], classes[1][searched], rng)
    if len(source_rows) < SMALLEST_POOL:
        return None
    size = min(max(SMALLEST_DEFAULT, round(share * len(source_rows))), len(source_rows) - 1)
    quotas = Quotas.of(
        np.array([size]), classes[1][source_rows] if search.keep_class_shares else None
    )
    accuracy, correlations = source.correct[:, ~searched].mean(axis=1), []
    for correct in (zoo.correct[:, target_rows], source.correct[:, source_rows]):
        fit, tune, test = (_models(panels[part], correct, accuracy) for part in PARTS)
        members = quotas.top(tuned_scores(fit, tune, quotas, search, seed)[0])
        correlations.append(
            replace(panels["test"], correctness=test).pearson(test.accuracy_on(members)[0])
        )
    return size, correlations


def _matched(target: pd.Series, source: pd.Series, rng: np.random.Generator) -> list[Integers]:
    """Draws equally many rows of each class from both sides, in the same order of classes."""
    counts = target.value_counts().combine(source.value_counts(), min, fill_value=0)
    return [
        np.concatenate(
            [rng.permutation(classes.index[classes == name])[:n] for name, n in counts.items()]
        )
        for classes in (target.reset_index(drop=True), source)
    ]


def _models(panel: Panel, correct: NDArray[np.bool_], accuracy: Floats) -> Models:
    return Models(correct[panel.rows], accuracy[panel.rows])


def _prediction_replicates(repeats: Floats, seed: int) -> Replicates:
    """Averages the repeats. A real pool is one draw of samples, so their whole spread is added."""
    mean, count = repeats.mean(axis=0), len(repeats)
    error = repeats[:, 0].std(ddof=1) * np.sqrt(1 + 1 / count)
    mean[1:] += error * np.random.default_rng(seed).standard_t(count - 1, len(mean) - 1)
    return mean
