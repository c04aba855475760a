"""One model under every test of a shift. Results are a table with a column of replicates."""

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
# By model and generator.
Doubts = dict[tuple[str, str], str]
CONFIDENCE = "confidence"
NO_CLASS = (
    "a class has no test image in a domain, or the source no validation image to set a threshold"
)
NO_LABEL = "this domain has no labelled test image"


def stress_results(
    scorer: Scorer, read: Predictions, perturbations: Iterable[str], generators: Iterable[str]
) -> Iterator[Row]:
    """Each test's scores, and their change from its control."""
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
        null, made = read(NULL_EDIT, generator), read(COUNTERFACTUAL, generator)
        unedited = scorer.scores(null)
        yield from paired(
            made, scorer.scores(made), null, unedited, test=COUNTERFACTUAL, generator=generator
        )
        yield from paired(null, unedited, source, baseline, test=NULL_EDIT, generator=generator)
    chances = calibration(read(VALIDATION).labelled)
    there, here = (scorer.expected(own, chances(own.probabilities)) for own in (target, source))
    yield from _rows(changes(there, here), len(target.samples), test=CONFIDENCE)
    for test in perturbations:
        yield from paired(
            outputs := read(test), scorer.scores(outputs), source, baseline, test=test
        )


def prevalence_results(
    scorer: Scorer, read: Predictions, generators: Iterable[str], drop: float
) -> Iterator[Row]:
    """The same with fewer positives or negatives. Changes are from the control as it is."""
    tests = [(SOURCE_TEST, None), (REAL_TARGET, None), *((COUNTERFACTUAL, g) for g in generators)]
    for test, generator in tests:
        outputs = read(test, generator)
        before = scorer.scores(read(NULL_EDIT, generator) if generator else read(SOURCE_TEST))
        for name, kept in _kept_shares(outputs.probabilities.shape[1], drop).items():
            scores = scorer.thinned(kept).scores(outputs)
            keys = {"test": test, "generator": generator, "prevalence": name}
            yield from _rows(scores | changes(scores, before), _labels_in(outputs), **keys)


def flipped_images(scorer: Scorer, read: Predictions, generator: str) -> pd.DataFrame:
    """`swing` is how much the probability of the new decision gained."""
    null, made = read(NULL_EDIT, generator), read(COUNTERFACTUAL, generator)
    before, after = scorer.decided(null.probabilities), scorer.decided(made.probabilities)
    swing = (made.probabilities - null.probabilities)[np.arange(len(after)), after]
    table = null.samples[["sample_id", "label"]].assign(before=before, after=after, swing=swing)
    return table[before != after].assign(generator=generator)


def changes(scores: Scores, control: Scores) -> Scores:
    return {f"{metric}_change": own - control[metric] for metric, own in scores.items()}


def summary_of(results: pd.DataFrame, doubts: Doubts, seed: int) -> pd.DataFrame:
    """A model with several seeds also gets their mean, in rows without a seed."""
    keys = KEYS | ({"prevalence": "str"} if "prevalence" in results else {})
    rows = results.to_dict("records")
    alike = [key for key in (*keys, "metric") if key not in ("seed", "unreliable")]
    for _, own in results.groupby(alike, dropna=False, sort=False):
        if len(own) > 1:
            mean = over_seeds(list(own["replicates"]), seed_for(seed, own["model"].iloc[0]))
            rows.append(own.iloc[0].to_dict() | {"seed": None, "replicates": mean})
    return summary_table((_summarised(row, doubts) for row in rows), keys)


def _summarised(row: Row, doubts: Doubts) -> Row:
    replicates = row["replicates"].clip(-1 if row["metric"].endswith("_change") else 0, 1)
    doubt = doubts.get((row["model"], row["generator"])) if row["test"] == COUNTERFACTUAL else None
    undefined = NO_CLASS if row["n"] else NO_LABEL
    return row | estimate(row["metric"], replicates, row["n"], undefined) | {"unreliable": doubt}


def _kept_shares(classes: int, drop: float) -> dict[str, Floats]:
    """The later half of the classes is positive, as for grades of density."""
    positive = np.arange(classes) >= classes / 2
    return {"fewer_positives": 1 - drop * positive, "fewer_negatives": 1 - drop * ~positive}


def _labels_in(outputs: Outputs) -> int:
    return len(outputs.labelled.samples)


def _rows(scores: Scores, n: int, **keys: str | None) -> Iterator[Row]:
    for metric, replicates in scores.items():
        yield {"generator": None, **keys, "metric": metric, "n": n, "replicates": replicates}
