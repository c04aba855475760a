"""Selects subsets on some models and scores them on others, beside baselines, a null and controls.

Any large pool holds samples on which better models do worse: mislabelled and ambiguous ones, and
samples of a class that the better models favour less. The controls show what these give.
"""

from collections.abc import Iterator, Mapping
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.oodselect.config import Loss, SearchSettings
from shortcut_audit.audits.oodselect.objective import Factorisation, Matrix, Members, loss_of
from shortcut_audit.audits.oodselect.results import (
    ALL,
    CLASS_MIX,
    FROM_FILE,
    ON_SOURCE,
    ON_TARGET,
    PERMUTED,
    SELECTED,
    Selection,
    chosen_size,
)
from shortcut_audit.audits.oodselect.solver import (
    SMALLEST_DEFAULT,
    TRIAL_COLUMNS,
    Quotas,
    subset_sizes,
    tuned_scores,
)
from shortcut_audit.audits.oodselect.splits import (
    CONSTANT,
    MODEL_SPLITS,
    ModelSplit,
    skip_reason,
    split_models,
)
from shortcut_audit.audits.oodselect.zoo import Zoo
from shortcut_audit.core.bootstrap import Replicates
from shortcut_audit.core.metrics import Floats, Integers
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.core.summaries import Row, estimate, missing, summary_table
from shortcut_audit.core.workspace import progress

KEYS = {"shift": "str", "loss": "str", "method": "str", "size": "Int64", "models": "str"}
# A control's smallest subset should be no more than a quarter of its pool.
SMALLEST_POOL = 4 * SMALLEST_DEFAULT
# Student's t has no useful interval for fewer repeats of the control.
FEWEST_REPEATS = 3
NO_SOURCE = "the zoo does not hold its answers on the source's samples"
TOO_FEW_SOURCE_SAMPLES = (
    "too few held-out source samples match the target's classes, or r is not defined on them"
)
Splits = Mapping[str, ModelSplit]


def select(
    zoo: Zoo,
    search: SearchSettings,
    seed: int,
    file_subsets: Mapping[str, Members] = {},
    shift: str | None = None,
) -> Selection:
    """Searches the zoo for subsets and scores them. The `file_subsets` are only scored."""
    pool = len(zoo.samples)
    classes = zoo.samples["class_name"] if search.keep_class_shares else None
    quotas = Quotas.of(subset_sizes(search.sizes, pool), classes)
    models = zoo.models.assign(split=split_models(zoo.models, search.split_by, seed))
    if reason := skip_reason(models):
        return _empty_selection(reason, pool, quotas, search, shift)
    splits = {name: ModelSplit.of(zoo.correct, models, name, seed) for name in MODEL_SPLITS}
    fit, tune, test = (split.correctness for split in splits.values())
    answers = Factorisation.of(fit.correct)
    scores, trials = tuned_scores(fit, tune, quotas, search, seed, answers)
    members = quotas.top(scores)

    rows, accuracies = list[Row](), list[pd.DataFrame]()
    for method, subsets in {ALL: np.ones((1, pool), bool), SELECTED: members}.items():
        for split in splits.values():
            accuracy = split.correctness.accuracy_on(subsets)
            rows += split.scores(method, subsets, accuracy)
            accuracies += split.accuracies(method, subsets, accuracy)
    for method, subsets in _baselines(zoo, answers, quotas, file_subsets, seed):
        rows += splits["test"].scores(method, subsets, test.accuracy_on(subsets))
    null = np.reshape([*_null(answers, splits, quotas, search, seed)], (-1, len(members)))
    rows += _null_rows(null, test.correlation_on(members), quotas.sizes, search.loss)
    rows += _class_mix(splits["test"], zoo.samples["class_name"], members)
    if search.loss == "r":
        share = chosen_size(_summary(rows, search, shift)) / pool
        rows += _source_control(zoo, splits, share, search, seed)
    return Selection(
        _summary(rows, search, shift),
        trials,
        _ranked(zoo.samples, scores, members),
        pd.concat(accuracies),
        _null_table(null, quotas.sizes),
        _overlaps(members),
        _class_shares(zoo.samples["class_name"], members),
    )


def _baselines(
    zoo: Zoo, answers: Factorisation, quotas: Quotas, file_subsets: Mapping[str, Members], seed: int
) -> Iterator[tuple[str, Members]]:
    draws = np.random.default_rng(seed_for(seed, "baselines")).random(len(zoo.samples))
    yield "random", quotas.top(draws)
    yield "hardest", quotas.top(-answers.ease)
    if zoo.distances is not None:
        yield "farthest", quotas.top(zoo.distances)
    for name, members in file_subsets.items():
        yield FROM_FILE + name, members[np.newaxis]


def _null(
    answers: Factorisation, splits: Splits, quotas: Quotas, search: SearchSettings, seed: int
) -> Iterator[Floats]:
    """Yields the test models' r after each search with source accuracies shuffled among runs."""
    for number in progress(range(search.permutations), search.permutations, "permutations"):
        rng = np.random.default_rng(seed_for(seed, "permutation", number))
        fit, tune, test = (split.shuffled(rng) for split in splits.values())
        scores, _ = tuned_scores(fit, tune, quotas, search, seed, answers)
        yield test.correlation_on(quotas.top(scores))


def _null_rows(null: Floats, real: Floats, sizes: NDArray[np.intp], loss: Loss) -> Iterator[Row]:
    """Yields the null's mean and middle 95%, and the p-value of the real r.

    `null` has the shape permutations x sizes.
    """
    for size, draws, r in zip(sizes, null.T, real, strict=True) if len(null) else []:
        keys, defined = {"size": size, "models": "test"}, draws[np.isfinite(draws)]
        replicates = np.r_[defined.mean() if len(defined) else np.nan, defined]
        yield keys | {"method": PERMUTED} | estimate("pearson", replicates, len(defined), CONSTANT)
        if loss == "r":
            row = missing("p_value", len(draws), "a p-value has no interval")
            as_low = np.count_nonzero(loss_of(draws, loss) <= loss_of(r, loss))
            yield keys | row | {"method": SELECTED, "value": (1 + as_low) / (1 + len(draws))}


def _class_mix(split: ModelSplit, classes: pd.Series, members: Members) -> Iterator[Row]:
    """Yields the r that a subset's mix of classes gives on the other samples of those classes."""
    one_hot = pd.get_dummies(classes).to_numpy().T
    for subset in members if len(one_hot) > 1 else []:
        others = one_hot & ~subset
        others = np.where(others.any(axis=1, keepdims=True), others, one_hot)
        accuracy = one_hot[:, subset].mean(axis=1) @ split.correctness.accuracy_on(others)
        keys = {"method": CLASS_MIX, "size": subset.sum(), "models": split.name}
        yield keys | estimate("pearson", split.pearson(accuracy), len(split.models), CONSTANT)


def _source_control(
    zoo: Zoo, splits: Splits, share: float, search: SearchSettings, seed: int
) -> Iterator[Row]:
    """Repeats the search for this `share` of a pool, on the source and on a matched target."""
    keys = {"method": ON_TARGET, "models": "test"}
    if zoo.source_correct is None or zoo.source_samples is None:
        yield keys | missing("excess", 0, NO_SOURCE)
        return
    numbers = progress(range(search.controls), search.controls, "controls")
    source = Zoo(zoo.source_correct, zoo.models, zoo.source_samples)
    repeats = (_repeat(zoo, source, splits, share, search, seed_for(seed, n)) for n in numbers)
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
        row = estimate(metric, bounded, len(values), TOO_FEW_SOURCE_SAMPLES)
        yield keys | {"method": method} | row


def _repeat(
    zoo: Zoo, source: Zoo, splits: Splits, share: float, search: SearchSettings, seed: int
) -> tuple[int, list[Replicates]] | None:
    """Runs one control.

    Half of the source's groups measure the source accuracy, and the other half is searched.
    """
    rng = np.random.default_rng(seed)
    groups, names = pd.factorize(source.samples.get("group_id", source.samples["sample_id"]))
    searched = rng.permutation(len(names))[groups] % 2 == 1
    classes = [table["class_name"].fillna("") for table in (zoo.samples, source.samples)]
    target_rows, source_rows = _matched(classes[0], classes[1][searched], rng)
    if len(source_rows) < SMALLEST_POOL:
        return None
    size = min(max(SMALLEST_DEFAULT, round(share * len(source_rows))), len(source_rows) - 1)
    strata = classes[1][source_rows] if search.keep_class_shares else None
    quotas = Quotas.of(np.array([size]), strata)
    accuracy, correlations = source.correct[:, ~searched].mean(axis=1), []
    for correct in (zoo.correct[:, target_rows], source.correct[:, source_rows]):
        fit, tune, test = (split.on(correct, accuracy) for split in splits.values())
        scores, _ = tuned_scores(fit.correctness, tune.correctness, quotas, search, seed)
        correlations.append(test.pearson(test.correctness.accuracy_on(quotas.top(scores))[0]))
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


def _prediction_replicates(repeats: Floats, seed: int) -> Replicates:
    """Averages the repeats. A real pool is one draw of samples, so their whole spread is added."""
    mean, count = repeats.mean(axis=0), len(repeats)
    error = repeats[:, 0].std(ddof=1) * np.sqrt(1 + 1 / count)
    mean[1:] += error * np.random.default_rng(seed).standard_t(count - 1, len(mean) - 1)
    return mean


def _summary(rows: list[Row], search: SearchSettings, shift: str | None) -> pd.DataFrame:
    table = summary_table((row | {"shift": shift} for row in rows), KEYS)
    searched = table["method"].isin([SELECTED, PERMUTED])
    return table.assign(loss=table["loss"].mask(searched, search.loss))


def _ranked(samples: pd.DataFrame, scores: Matrix, members: Members) -> pd.DataFrame:
    tables = []
    for subset_scores, chosen in zip(scores, map(np.flatnonzero, members), strict=True):
        best = chosen[np.argsort(-subset_scores[chosen], kind="stable")]
        table = pd.DataFrame({"size": len(best), "rank": np.arange(1, len(best) + 1)})
        ids = samples["sample_id"].array[best]
        tables.append(table.assign(sample_id=ids, score=subset_scores[best]))
    return pd.concat(tables)


def _null_table(null: Floats, sizes: NDArray[np.intp]) -> pd.DataFrame:
    numbers, columns = np.indices(null.shape).reshape(2, -1)
    return pd.DataFrame({"permutation": numbers, "size": sizes[columns], "pearson": null.ravel()})


def _overlaps(members: Members) -> pd.DataFrame:
    """Returns the share of each subset that lies in each larger one, and its chance level."""
    rows = [
        (subset.sum(), larger.sum(), larger[subset].mean(), larger.mean())
        for subset, larger in combinations(members, 2)
    ]
    return pd.DataFrame(rows, columns=["size", "larger_size", "overlap", "chance"])


def _class_shares(classes: pd.Series, members: Members) -> pd.DataFrame:
    """Returns each class's share of each subset. The last size is the whole pool."""
    classes = classes.astype("category")
    rows = [
        (subset.sum(), name, count / subset.sum())
        for subset in (*members, np.ones(len(classes), bool))
        for name, count in classes[subset].value_counts(sort=False).items()
    ]
    return pd.DataFrame(rows, columns=["size", "class_name", "share"])


def _empty_selection(
    reason: str, pool: int, quotas: Quotas, search: SearchSettings, shift: str | None
) -> Selection:
    subsets = [(ALL, pool), *((SELECTED, size) for size in quotas.sizes)]
    rows = [
        {"method": method, "size": size, "models": "test", **missing("pearson", 0, reason)}
        for method, size in subsets
    ]
    return Selection(
        _summary(rows, search, shift),
        pd.DataFrame(columns=TRIAL_COLUMNS),
        pd.DataFrame(columns=["size", "rank", "sample_id", "score"]),
        pd.DataFrame(columns=["run_id", "id_accuracy", "split", "method", "size", "accuracy"]),
        _null_table(np.empty((0, len(quotas.sizes))), quotas.sizes),
        _overlaps(np.empty((0, pool), bool)),
        pd.DataFrame(columns=["size", "class_name", "share"]),
    )
