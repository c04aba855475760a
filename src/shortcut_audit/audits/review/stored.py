"""From the files of a study's steps to the predictions of each task."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from shortcut_audit.audits.review.edits import Counterfactuals, Interventions, Paired
from shortcut_audit.audits.review.encoding import PROBED_IMAGES, Features
from shortcut_audit.audits.review.evaluation import EvaluationSet
from shortcut_audit.audits.review.redrawn import drawn_levels, drawn_name, drawn_pairs, usable_pairs
from shortcut_audit.audits.review.review import Predictions
from shortcut_audit.core.metrics import Floats, Integers
from shortcut_audit.core.predictions import CLEAN, read_probabilities
from shortcut_audit.core.tasks import Task, with_complement
from shortcut_audit.data.samples import balanced_examples, each_task, for_task, task_names, tested
from shortcut_audit.study.review import Redrawing, Review

Thresholds = float | dict[str, float] | None


@dataclass(frozen=True, eq=False)
class Stored:
    """One model's. Only one that can be run has `features` and a folder of `edits`."""

    samples: pd.DataFrame
    settings: Review
    predictions: Path
    features: Path | None
    edits: Path | None
    # The markers and perturbations, by the names of their files.
    tests: Sequence[str]
    # Of the redrawn images.
    redrawings: Sequence[Redrawing]
    checks: pd.DataFrame

    def tasks(
        self,
        thresholds: Thresholds,
        targets: Sequence[tuple[str, Sequence[str]]],
        leaked: pd.Series | None,
        seed: int,
    ) -> Iterator[Predictions]:
        named = self.settings.attributes, self.settings.categorical
        for name in each_task(self.samples):
            cases = EvaluationSet.of(for_task(self.samples, name), seed, *named, targets)
            threshold = thresholds.get(name or "") if isinstance(thresholds, dict) else thresholds
            _, clean = self._scores(self.predictions / f"{CLEAN}.csv", self._tested, cases, name)
            yield Predictions(
                Task(tuple(cases.classes), threshold, name),
                cases,
                clean,
                self._features(cases),
                self._interventions(cases, name, clean),
                None if leaked is None else leaked[cases.index].to_numpy(),
            )

    def _features(self, cases: EvaluationSet) -> Features | None:
        if not self.features:
            return None
        rows = cases.positions(balanced_examples(self._tested, PROBED_IMAGES).index)
        return Features(rows[rows >= 0], np.load(self.features)[rows >= 0].astype(float))

    def _interventions(
        self, cases: EvaluationSet, task: str | None, clean: Floats
    ) -> Interventions | None:
        if not self.edits:
            return None
        shown, edits = balanced_examples(self._tested, self.settings.images), {}
        for test in self.tests:
            rows, edited = self._scores(self.edits / f"{test}.csv", shown, cases, task)
            edits[test] = Paired(rows, clean[rows], edited)
        return Interventions(edits, list(self._counterfactuals(cases, self.edits / "redrawn")))

    def _counterfactuals(self, cases: EvaluationSet, folder: Path) -> Iterator[Counterfactuals]:
        for redrawing in self.redrawings:
            name, levels = redrawing.attribute, drawn_levels(self.samples, redrawing)
            edited = drawn_pairs(levels.categories, redrawing)
            for pair, trust in usable_pairs(self.checks, name).items():
                shown = self._tested[levels.isin(edited[pair])[self._tested.index]]
                names = (drawn_name(levels.categories.get_loc(level)) for level in pair)
                (rows, before), (_, after) = (
                    self._scores(folder / name / f"{own}.csv", shown, cases, None) for own in names
                )
                yield Counterfactuals(rows, before, after, name, *pair, *trust)

    def _scores(
        self, file: Path, shown: pd.DataFrame, cases: EvaluationSet, task: str | None
    ) -> tuple[Integers, Floats]:
        """The positions of those images that have the task's label, and their probabilities."""
        rows, scores = cases.positions(shown.index), read_probabilities(file, shown)
        own = with_complement(scores[:, task_names(self.samples).index(task)]) if task else scores
        return rows[rows >= 0], own[rows >= 0]

    @cached_property
    def _tested(self) -> pd.DataFrame:
        return tested(self.samples)
