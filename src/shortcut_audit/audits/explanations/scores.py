"""Scores each subject's runs: summary rows, a table of explanations and maps of the change."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.explanations import measures
from shortcut_audit.audits.explanations.audit import ClassifierKey, Plan, SamplerRun
from shortcut_audit.audits.explanations.cases import (
    ORIGINALS,
    REFERENCE,
    REFERENCE_IMAGES,
    reference_rows,
)
from shortcut_audit.audits.explanations.results import LEVELS, run_keys
from shortcut_audit.core.bootstrap import Bootstrap
from shortcut_audit.core.metrics import decisions
from shortcut_audit.core.predictions import probabilities_in
from shortcut_audit.core.summaries import Row, estimate
from shortcut_audit.data.samples import labels_of
from shortcut_audit.generators.realism import Reference, realism_rows

RUN_KEYS = {
    "model": "str",
    "marker": "str",
    "inject_p": "float64",
    "method": "str",
    "cone": "boolean",
    "x0_prediction": "boolean",
    "masked": "boolean",
}
KEYS = RUN_KEYS | dict.fromkeys(LEVELS, "str")
# Why a metric can be undefined. The keys are the first words of the metrics' names.
UNDEFINED_REASONS = {
    "confirmed": "no explanation reached its target",
    "diversity": "there is one draw",
    "anatomy": "no changed image has a mask or box",
    "marker": "nothing changed",
    "nearest": "no other group has an image of the target class",
}
ALREADY_TARGET = "the model gives every image its target already"
# These metrics are also given as their gain over the untrained control.
GAINS = ("ota", "marker_share")


@dataclass(frozen=True)
class SubjectScorer:
    """Scores one classifier. Cases for which it already predicts the target count in no run."""

    classifier: ClassifierKey
    marker: str | None
    plan: Plan
    outputs: measures.NetworkOutputs
    seed: int

    def rows(self) -> Iterator[Row]:
        cases, labels = self.outputs.cases, labels_of(self.outputs.cases)
        by_oracle = {
            oracle.model: pd.DataFrame({"oracle_accuracy": self._y_pred(oracle) == labels})
            for oracle in self._oracles
        }
        overall = _mean(by_oracle).assign(already_target=~self._needs_change)
        yield from self._means(None, {None: overall} | by_oracle, np.ones(len(cases), dtype=bool))
        yield from self._means(None, {None: cases[["nearest_real_l1"]]}, self._needs_change)
        yield from (self._keys(None) | row for row in (self._recall(), *self._realism(None)))
        for run, tables in self._measures.items():
            yield from self._means(run, tables, self._needs_change)
            yield from (self._keys(run) | row for row in self._realism(run))

    def explanations(self) -> pd.DataFrame:
        """Returns a row for each run and case, with the mean over the oracles."""
        cases = self.outputs.cases[["case", "sample_id", "pairs", "source", "target", "draw"]]
        return pd.concat(
            cases.assign(**self._keys(run), run=run.key, already_target=~self._needs_change).join(
                tables[None]
            )
            for run, tables in self._measures.items()
        ).astype(RUN_KEYS)

    def maps(self) -> Iterator[tuple[Row, NDArray[np.float32]]]:
        """Yields 2 x H x W for each run and target: the mean absolute and mean signed change."""
        outputs, cases = self.outputs, self.outputs.cases
        counts = cases.loc[self._needs_change, "target"].value_counts(sort=False)
        for run in self.plan.runs_of(self.classifier):
            sums = np.zeros((len(counts), 2, *outputs.originals.shape[-2:]))
            generated = outputs.generated[run.key]
            for block, change in measures.changes(cases, outputs.originals, generated):
                both = np.stack([np.abs(change).mean(axis=1), change.mean(axis=1)], axis=1)
                used = self._needs_change[block.index]
                np.add.at(sums, counts.index.get_indexer(block.loc[used, "target"]), both[used])
            for (target, n), total in zip(counts.items(), sums, strict=True):
                yield self._keys(run) | {"target": target, "n": n}, (total / n).astype(np.float32)

    @cached_property
    def _measures(self) -> dict[SamplerRun, dict[str | None, pd.DataFrame]]:
        """Holds the metrics by run and oracle.

        The key None holds the mean over the oracles, and the metrics that need no oracle.
        """
        by_run = {run: self._measure(run) for run in self.plan.runs_of(self.classifier)}
        for run in (run for run in by_run if run.method == "guided"):
            control = by_run[run._replace(subject=self.classifier.control)]
            for oracle, table in by_run[run].items():
                for name in table.columns.intersection(GAINS):
                    table[f"{name}_gain"] = table[name] - control[oracle][name]
        return by_run

    def _measure(self, run: SamplerRun) -> dict[str | None, pd.DataFrame]:
        outputs, cases = self.outputs, self.outputs.cases
        probabilities = outputs.probabilities(run.subject or self.classifier, run.key)
        by_oracle = {
            oracle.model: measures.oracle_measures(
                cases, probabilities, outputs.probabilities(oracle, run.key)
            )
            for oracle in self._oracles
        }
        images = outputs.originals, outputs.generated[run.key]
        parts = [
            measures.subject_measures(cases, probabilities),
            _mean(by_oracle),
            measures.pixel_measures(cases, *images, outputs.masks),
            measures.perceived_measures(outputs, self._oracles, run.key),
        ]
        return {None: pd.concat(parts, axis=1)} | by_oracle

    def _means(
        self,
        run: SamplerRun | None,
        tables: Mapping[str | None, pd.DataFrame],
        counted: NDArray[np.bool_],
    ) -> Iterator[Row]:
        names = [(oracle, metric) for oracle, table in tables.items() for metric in table]
        values = np.hstack([table.to_numpy(np.float64) for table in tables.values()])
        for level, rows in _levels(self.outputs.cases):
            rows = rows[counted[rows]]
            known, filled = ~np.isnan(values[rows]), np.nan_to_num(values[rows])
            sums, shares = np.hsplit(self._bootstrap.mean(np.hstack([filled, known]), rows), 2)
            with np.errstate(invalid="ignore"):
                means = (sums / shares).T
            for (oracle, metric), mean, n in zip(names, means, known.sum(axis=0), strict=True):
                reason = UNDEFINED_REASONS.get(metric.partition("_")[0], "")
                row = estimate(metric, mean, int(n), reason if len(rows) else ALREADY_TARGET)
                yield self._keys(run) | level | {"oracle": oracle} | row

    def _recall(self) -> Row:
        """Estimates the oracles' macro recall on held-out real images of the target classes."""
        real = reference_rows(self.outputs.samples, self.outputs.cases).query("split != 'train'")
        tables = (self.outputs.predictions[f"{oracle.key}/{REFERENCE}"] for oracle in self._oracles)
        labels, bootstrap = labels_of(real), Bootstrap(real["group_id"], self.seed)
        correct = np.mean([decisions(probabilities_in(t, real)) == labels for t in tables], axis=0)
        members = (np.flatnonzero(labels == label) for label in np.unique(labels))
        means = [bootstrap.mean(correct[rows], rows) for rows in members] or [np.array([np.nan])]
        return estimate("oracle_recall", np.mean(means, axis=0), len(real), "no image is held out")

    def _realism(self, run: SamplerRun | None) -> Iterator[Row]:
        """Yields the realism of a run's first draw, in the targets' mix of classes.

        Without a run, an equal number of held-out real images is scored instead.
        """
        outputs, cases = self.outputs, self.outputs.cases
        first_draws = cases[self._needs_change & (cases["draw"] == 0)]
        first_draws = first_draws.sort_values("case").head(REFERENCE_IMAGES)
        real = reference_rows(outputs.samples, cases).reset_index(drop=True)
        counts = first_draws["target"].value_counts()
        wanted = real["class_name"].map(counts).fillna(0).astype(float)
        strata, trained = real.groupby(["split", "class_name"]), real["split"] == "train"
        weights = (wanted / strata["split"].transform("size"))[trained].to_numpy()
        shares = weights / max(len(first_draws), 1)
        scored = first_draws if run else real[~trained & (strata.cumcount() < wanted)]
        groups, real_groups = scored["group_id"].to_numpy(), real["group_id"][trained].to_numpy()
        of_real = outputs.embeddings(self._oracles, REFERENCE)
        of_scored = outputs.embeddings(self._oracles, run.key) if run else of_real
        for network, embeddings in of_scored.items():
            reference = Reference(of_real[network][trained], real_groups, shares)
            yield from realism_rows(network, embeddings[scored.index], groups, reference, self.seed)

    def _keys(self, run: SamplerRun | None) -> Row:
        return dict.fromkeys(RUN_KEYS) | run_keys(self.classifier, run) | {"marker": self.marker}

    def _y_pred(self, classifier: ClassifierKey) -> NDArray[np.intp]:
        return decisions(self.outputs.probabilities(classifier, ORIGINALS))

    @cached_property
    def _needs_change(self) -> NDArray[np.bool_]:
        return self._y_pred(self.classifier) != self.outputs.cases["target_label"].to_numpy()

    @cached_property
    def _oracles(self) -> list[ClassifierKey]:
        return self.plan.oracles_of(self.classifier)

    @cached_property
    def _bootstrap(self) -> Bootstrap:
        return Bootstrap(self.outputs.cases["group_id"], self.seed)


def _levels(cases: pd.DataFrame) -> Iterator[tuple[Row, NDArray[np.intp]]]:
    """Yields all cases, then the cases of each named entry, each target and each class pair."""
    yield {}, cases.index.to_numpy()
    for keys in (["pairs"], ["target"], ["source", "target"]):
        for values, members in cases.groupby(keys, sort=False):
            yield dict(zip(keys, values, strict=True)), members.index.to_numpy()


def _mean(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables.values()).groupby(level=0).mean()
