"""The steps of the marker benchmark that work on tables alone."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from shortcut_audit.audits.shortcut.audit import Run
from shortcut_audit.audits.shortcut.energy import energy_scores
from shortcut_audit.audits.shortcut.scores import (
    Score,
    Scores,
    epoch_scores,
    shortcut_scores,
    states_table,
    validation_score,
)
from shortcut_audit.core.bootstrap import Bootstrap, adjusted_p_values, over_seeds
from shortcut_audit.core.metrics import decisions
from shortcut_audit.core.predictions import CLEAN, marked_name, probabilities_in
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.core.storage import Frames, PredictionTables
from shortcut_audit.core.summaries import Row, summary_table
from shortcut_audit.core.tables import read_table
from shortcut_audit.core.wording import where
from shortcut_audit.data.samples import class_names, labelled
from shortcut_audit.edits.config import Rates
from shortcut_audit.edits.injection import marked_label

RATE_KEYS = {"marker": "str", "inject_p": "float64", "other_p": "float64"}
KEYS = {"model": "str", "seed": "Int64", **RATE_KEYS, "mode": "str"}
COMPARISON_KEYS = {"model": "str", "reference": "str", **RATE_KEYS}
COMPARISON_KEYS |= {"seeds": "Int64", "p_adjusted": "float64"}
COMPARED = ("reliance", "rwr_gap", "auc", "marker_energy", "anatomy_energy")


def inject(
    rates: Rates, marked_class: str | None, seed: int, samples: pd.DataFrame
) -> pd.DataFrame:
    """Chooses the images that carry the marker. Returns each sample with the column `marked`.

    An image that is marked at one rate is marked at all higher rates.
    """
    marked = marked_label(class_names(samples), marked_class)
    injection = samples[["sample_id", "split", "label"]].assign(marked=False)
    for (_, label), rows in labelled(samples, "train", "val").groupby(["split", "label"]):
        draws = rows["sample_id"].map(lambda sample: seed_for(seed, "injection", sample))
        rate = rates.inject_p if label == marked else rates.other_p
        injection.loc[draws.sort_values().index[: round(len(draws) * rate / 100)], "marked"] = True
    return injection


def score_shortcut(
    runs: list[Run],
    pairs: list[tuple[str, str]],
    marked_class: str | None,
    seed: int,
    samples: pd.DataFrame,
    predictions: Sequence[PredictionTables],
    energies: Sequence[Frames],
    tracks: Sequence[Path],
) -> Frames:
    """Summarises the benchmark. The `tracks` have a row for each epoch, so each is read in turn."""
    label = marked_label(class_names(samples), marked_class)
    test, validation = labelled(samples, "test"), labelled(samples, "val")
    on_test, on_validation = (Bootstrap(part["group_id"], seed) for part in (test, validation))
    final, by_epoch, states = dict[Run, Scores](), dict[Run, Scores](), []
    for run, predicted, mapped, track in zip(runs, predictions, energies, tracks, strict=True):
        clean = probabilities_in(predicted[CLEAN], test)
        marked = probabilities_in(predicted[marked_name(run.marker)], test)
        clean_validation = probabilities_in(predicted[CLEAN], validation)
        final[run] = {
            **shortcut_scores(test, clean, marked, label, on_test),
            "auc_val": validation_score(validation, clean_validation, on_validation),
            **energy_scores(test, where(mapped["energies"], marker=run.marker), label, on_test),
        }
        tracked = where(read_table(track), marker=run.marker)
        for epoch, scores in epoch_scores(test, tracked, label, on_test).items():
            by_epoch[run._replace(epoch=epoch)] = scores
        keys = {key: run.columns[key] for key in KEYS}
        states.append(states_table(test, decisions(clean), decisions(marked), label).assign(**keys))
    return {
        "summary": summary_table(score_rows(final, seed), KEYS),
        "epochs": summary_table(score_rows(by_epoch, seed), KEYS | {"epoch": "Int64"}),
        "comparisons": summary_table(comparison_rows(final, pairs, seed), COMPARISON_KEYS),
        "states": pd.concat(states),
    }


def score_rows(scored: dict[Run, Scores], seed: int) -> Iterator[Row]:
    """Yields each run's scores, and their means where a model has several seeds."""
    seeds = _seed_counts(scored)
    repeated = {run: scores for run, scores in scored.items() if seeds[run.model] > 1}
    for run, scores in (scored | _seed_means(repeated, seed)).items():
        yield from (run.columns | score.row(metric) for metric, score in scores.items())


def comparison_rows(
    scored: dict[Run, Scores], pairs: Sequence[tuple[str, str]], seed: int
) -> Iterator[Row]:
    """Yields `model` minus `reference`, paired over patients and independent over seeds.

    All comparisons of one metric are a family of tests.
    """
    means, seeds = _seed_means(scored, seed), _seed_counts(scored)
    cases = [(run, reference) for model, reference in pairs for run in means if run.model == model]
    for metric in COMPARED if cases else ():
        differences = [
            _difference(means[run], means[run._replace(model=reference)], metric)
            for run, reference in cases
        ]
        p_values = adjusted_p_values([difference.replicates for difference in differences])
        for (run, reference), difference, p in zip(cases, differences, p_values, strict=True):
            fewest = min(seeds[run.model], seeds[reference])
            keys = run.columns | {"reference": reference, "seeds": fewest, "p_adjusted": p}
            yield keys | difference.row(metric)


def _difference(first: Scores, second: Scores, metric: str) -> Score:
    score, reference = first[metric], second[metric]
    n, widest = min(score.n, reference.n), score.bounds[1] - score.bounds[0]
    # A finer map can put more of its mass on the same marker.
    if "energy" in metric and first["map_side"].replicates[0] != second["map_side"].replicates[0]:
        return Score(score.replicates * np.nan, n, "the maps differ in size")
    undefined = score.undefined if np.isnan(score.replicates[0]) else reference.undefined
    return Score(score.replicates - reference.replicates, n, undefined, (-widest, widest))


def _seed_means(scored: dict[Run, Scores], seed: int) -> dict[Run, Scores]:
    """Averages each model's scores over its seeds, and keeps the smallest `n` among them."""
    members: dict[Run, list[Scores]] = defaultdict(list)
    for run, scores in scored.items():
        members[run._replace(seed=None)].append(scores)

    def mean(run: Run, metric: str) -> Score:
        scores = [of_seed[metric] for of_seed in members[run]]
        replicates = over_seeds([score.replicates for score in scores], seed_for(seed, repr(run)))
        return replace(min(scores, key=lambda score: score.n), replicates=replicates)

    return {run: {metric: mean(run, metric) for metric in members[run][0]} for run in members}


def _seed_counts(scored: dict[Run, Scores]) -> Counter[str]:
    return Counter(model for model, _ in {(run.model, run.seed) for run in scored})
