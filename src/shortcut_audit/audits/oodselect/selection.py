"""Selects subsets on some models and scores them on others, beside baselines and a null."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from shortcut_audit.audits.oodselect import evidence
from shortcut_audit.audits.oodselect.config import Search
from shortcut_audit.audits.oodselect.controls import class_mix, source_control
from shortcut_audit.audits.oodselect.evidence import ALL, FROM_FILE, SELECTED, Panel
from shortcut_audit.audits.oodselect.factors import Factors
from shortcut_audit.audits.oodselect.objective import Members
from shortcut_audit.audits.oodselect.parts import PARTS, obstacle, parts_of
from shortcut_audit.audits.oodselect.sizes import Quotas, subset_sizes
from shortcut_audit.audits.oodselect.solver import Scores
from shortcut_audit.audits.oodselect.tuning import COLUMNS, tuned_scores
from shortcut_audit.audits.oodselect.verdict import chosen_size
from shortcut_audit.audits.oodselect.zoo import Zoo
from shortcut_audit.core.metrics import Floats
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.core.summaries import Row, missing, summary_table
from shortcut_audit.core.workspace import progress

KEYS = {"shift": "str", "loss": "str", "method": "str", "size": "Int64", "models": "str"}


@dataclass(frozen=True)
class Selection:
    summary: pd.DataFrame
    trials: pd.DataFrame
    subsets: pd.DataFrame
    accuracies: pd.DataFrame
    permutations: pd.DataFrame
    overlaps: pd.DataFrame
    class_shares: pd.DataFrame


def select(
    zoo: Zoo,
    search: Search,
    seed: int,
    file_subsets: Mapping[str, Members] = {},
    shift: str | None = None,
) -> Selection:
    """Searches the zoo for subsets and scores them. The `file_subsets` are only scored."""
    pool = len(zoo.samples)
    classes = zoo.samples["class_name"] if search.keep_class_shares else None
    quotas = Quotas.of(subset_sizes(search.sizes, pool), classes)
    models = zoo.models.assign(split=parts_of(zoo.models, search.split_by, seed))
    if reason := obstacle(models):
        return _empty_selection(reason, pool, quotas, search, shift)
    panels = {part: Panel.of(zoo.correct, models, part, seed) for part in PARTS}
    fit, tune, test = (panels[part].correctness for part in PARTS)
    answers = Factors.of(fit.correct)
    scores, trials = tuned_scores(fit, tune, quotas, search, seed, answers)
    members = quotas.top(scores)

    rows, accuracies = list[Row](), list[pd.DataFrame]()
    for method, subsets in {ALL: np.ones((1, pool), bool), SELECTED: members}.items():
        for panel in panels.values():
            accuracy = panel.correctness.accuracy_on(subsets)
            rows += panel.scores(method, subsets, accuracy)
            accuracies += panel.accuracies(method, subsets, accuracy)
    for method, subsets in _baselines(zoo, answers, quotas, file_subsets, seed):
        rows += panels["test"].scores(method, subsets, test.accuracy_on(subsets))
    null = np.reshape([*_null(answers, panels, quotas, search, seed)], (-1, len(members)))
    rows += evidence.null_rows(null, test.correlation_on(members), quotas.sizes, search.loss)
    rows += class_mix(panels["test"], zoo.samples["class_name"], members)
    if search.loss == "r":
        share = chosen_size(_summary(rows, search, shift)) / pool
        rows += source_control(zoo, panels, share, search, seed)
    return Selection(
        _summary(rows, search, shift),
        trials,
        _ranked(zoo.samples, scores, members),
        pd.concat(accuracies),
        evidence.null_table(null, quotas.sizes),
        evidence.overlaps(members),
        evidence.class_shares(zoo.samples["class_name"], members),
    )


def _baselines(
    zoo: Zoo, answers: Factors, quotas: Quotas, file_subsets: Mapping[str, Members], seed: int
) -> Iterator[tuple[str, Members]]:
    draws = np.random.default_rng(seed_for(seed, "baselines")).random(len(zoo.samples))
    yield "random", quotas.top(draws)
    yield "hardest", quotas.top(-answers.ease)
    if zoo.distances is not None:
        yield "farthest", quotas.top(zoo.distances)
    for name, members in file_subsets.items():
        yield FROM_FILE + name, members[np.newaxis]


def _null(
    answers: Factors, panels: Mapping[str, Panel], quotas: Quotas, search: Search, seed: int
) -> Iterator[Floats]:
    """Yields the test models' r after each search with source accuracies shuffled among runs."""
    for number in progress(range(search.permutations), search.permutations, "permutations"):
        rng = np.random.default_rng(seed_for(seed, "permutation", number))
        fit, tune, test = (
            replace(panels[part].correctness, id_accuracy=panels[part].shuffled(rng))
            for part in PARTS
        )
        scores, _ = tuned_scores(fit, tune, quotas, search, seed, answers)
        yield test.correlation_on(quotas.top(scores))


def _ranked(samples: pd.DataFrame, scores: Scores, members: Members) -> pd.DataFrame:
    tables = []
    for subset_scores, chosen in zip(scores, map(np.flatnonzero, members), strict=True):
        best = chosen[np.argsort(-subset_scores[chosen], kind="stable")]
        ids, ranks = samples["sample_id"].array[best], np.arange(1, len(best) + 1)
        tables.append(
            pd.DataFrame(
                {"size": len(best), "rank": ranks, "sample_id": ids, "score": subset_scores[best]}
            )
        )
    return pd.concat(tables)


def _summary(rows: list[Row], search: Search, shift: str | None) -> pd.DataFrame:
    table = summary_table((row | {"shift": shift} for row in rows), KEYS)
    searched = table["method"].isin([SELECTED, evidence.PERMUTED])
    return table.assign(loss=table["loss"].mask(searched, search.loss))


def _empty_selection(
    reason: str, pool: int, quotas: Quotas, search: Search, shift: str | None
) -> Selection:
    subsets = [(ALL, pool), *((SELECTED, size) for size in quotas.sizes)]
    rows = [
        {"method": method, "size": size, "models": "test", **missing("pearson", 0, reason)}
        for method, size in subsets
    ]
    no_subsets = np.empty((0, pool), bool)
    return Selection(
        _summary(rows, search, shift),
        pd.DataFrame(columns=COLUMNS),
        pd.DataFrame(columns=["size", "rank", "sample_id", "score"]),
        pd.DataFrame(columns=["run_id", "id_accuracy", "split", "method", "size", "accuracy"]),
        evidence.null_table(np.empty((0, len(quotas.sizes))), quotas.sizes),
        evidence.overlaps(no_subsets),
        pd.DataFrame(columns=["size", "class_name", "share"]),
    )
