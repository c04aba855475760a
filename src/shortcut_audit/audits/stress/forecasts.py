"""Scores one model under every test of a shift, in a table with a column of replicates."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from shortcut_audit.audits.stress.confidence import calibration
from shortcut_audit.audits.stress.outputs import Predictions
from shortcut_audit.audits.stress.scores import Outputs, Scorer, Scores
from shortcut_audit.core.bootstrap import over_seeds
from shortcut_audit.core.metrics import Floats
from shortcut_audit.core.predictions import REAL_TARGET, SOURCE_TEST, VALIDATION
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.core.summaries import Row, estimate, summary_table
from shortcut_audit.generators.store import COUNTERFACTUAL, NULL_EDIT

KEYS = {
    "model": "str",
    "seed": "Int64",
    "shift": "str",
    "generator": "str",
    "test": "str",
    "unreliable": "str",
}
# Why a forecast is unreliable, for each model and generator.
FailureReasons = dict[tuple[str, str], str]
CONFIDENCE = "confidence"
NO_CLASS_OR_THRESHOLD = (
    "a class has no test image in a domain, or the source has no validation image to set a "
    "threshold"
)
NO_LABEL = "this domain has no labelled test image"


def stress_results(
    scorer: Scorer, read: Predictions, perturbations: Iterable[str], generators: Iterable[str]
) -> Iterator[Row]:
    """Yields each test's scores, and their change from the test's control."""
    source, target = read(SOURCE_TEST), read(REAL_TARGET)
    baseline, n = scorer.scores(source), _labels_in(source)
    yield from _rows(baseline, n, test=SOURCE_TEST)
    real = scorer.scores(target)
    yield from _rows(real | changes(real, baseline), _labels_in(target), test=REAL_TARGET)

    def paired(
        outputs: Outputs, scores: Scores, control: Outputs, before: Scores, **keys: str
    ) -> Iterator[Row]:
        yield from _rows(scores | changes(scores, before), n, **keys)
        yield from _rows({"flipped": scorer.flipped(control, outputs)}, len(source.samples), **keys)

    for generator in generators:
        null, counterfactuals = read(NULL_EDIT, generator), read(COUNTERFACTUAL, generator)
        unedited = scorer.scores(null)
        yield from paired(
            counterfactuals,
            scorer.scores(counterfactuals),
            null,
            unedited,
            test=COUNTERFACTUAL,
            generator=generator,
        )
        yield from paired(null, unedited, source, baseline, test=NULL_EDIT, generator=generator)
    calibrate = calibration(read(VALIDATION).labelled)
    on_target, on_source = (
        scorer.expected(domain, calibrate(domain.probabilities)) for domain in (target, source)
    )
    yield from _rows(changes(on_target, on_source), len(target.samples), test=CONFIDENCE)
    for test in perturbations:
        yield from paired(
            outputs := read(test), scorer.scores(outputs), source, baseline, test=test
        )


def prevalence_results(
    scorer: Scorer, read: Predictions, generators: Iterable[str], drop: float
) -> Iterator[Row]:
    """Yields the scores with fewer positives or negatives, and their change from the control.

    The control keeps its prevalence.
    """
    tests = [(SOURCE_TEST, None), (REAL_TARGET, None), *((COUNTERFACTUAL, g) for g in generators)]
    for test, generator in tests:
        outputs = read(test, generator)
        before = scorer.scores(read(NULL_EDIT, generator) if generator else read(SOURCE_TEST))
        for name, kept in _kept_shares(outputs.probabilities.shape[1], drop).items():
            scores = scorer.thinned(kept).scores(outputs)
            keys = {"test": test, "generator": generator, "prevalence": name}
            yield from _rows(scores | changes(scores, before), _labels_in(outputs), **keys)


def flipped_images(scorer: Scorer, read: Predictions, generator: str) -> pd.DataFrame:
    """Lists the images whose decision flips. `swing` is the new class's gain in probability."""
    null, counterfactuals = read(NULL_EDIT, generator), read(COUNTERFACTUAL, generator)
    before, after = (
        scorer.decided(null.probabilities),
        scorer.decided(counterfactuals.probabilities),
    )
    swing = (counterfactuals.probabilities - null.probabilities)[np.arange(len(after)), after]
    table = null.samples[["sample_id", "label"]].assign(before=before, after=after, swing=swing)
    return table[before != after].assign(generator=generator)


def changes(scores: Scores, control: Scores) -> Scores:
    return {
        f"{metric}_change": replicates - control[metric] for metric, replicates in scores.items()
    }


def summary_of(results: pd.DataFrame, failure_reasons: FailureReasons, seed: int) -> pd.DataFrame:
    """A model with several seeds also gets their mean, in rows without a seed."""
    keys = KEYS | ({"prevalence": "str"} if "prevalence" in results else {})
    rows = results.to_dict("records")
    group_keys = [key for key in (*keys, "metric") if key not in ("seed", "unreliable")]
    for _, seed_rows in results.groupby(group_keys, dropna=False, sort=False):
        if len(seed_rows) > 1:
            mean = over_seeds(
                list(seed_rows["replicates"]), seed_for(seed, seed_rows["model"].iloc[0])
            )
            rows.append(seed_rows.iloc[0].to_dict() | {"seed": None, "replicates": mean})
    return summary_table((_summarised(row, failure_reasons) for row in rows), keys)


def _summarised(row: Row, failure_reasons: FailureReasons) -> Row:
    replicates = row["replicates"].clip(-1 if row["metric"].endswith("_change") else 0, 1)
    reason = (
        failure_reasons.get((row["model"], row["generator"]))
        if row["test"] == COUNTERFACTUAL
        else None
    )
    undefined = NO_CLASS_OR_THRESHOLD if row["n"] else NO_LABEL
    return row | estimate(row["metric"], replicates, row["n"], undefined) | {"unreliable": reason}


def _kept_shares(classes: int, drop: float) -> dict[str, Floats]:
    """The later half of the classes is positive, as for grades of density."""
    positive = np.arange(classes) >= classes / 2
    return {"fewer_positives": 1 - drop * positive, "fewer_negatives": 1 - drop * ~positive}


def _labels_in(outputs: Outputs) -> int:
    return len(outputs.labelled.samples)


def _rows(scores: Scores, n: int, **keys: str | None) -> Iterator[Row]:
    for metric, replicates in scores.items():
        yield {"generator": None, **keys, "metric": metric, "n": n, "replicates": replicates}
