"""Turns a model's outputs for a study's samples into the predictions of each task."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.review.config import CounterfactualSpec, Review
from shortcut_audit.audits.review.counterfactuals import (
    counterfactual_levels,
    counterfactual_name,
    counterfactual_pairs,
    usable_pairs,
)
from shortcut_audit.audits.review.edits import Counterfactuals, Interventions, Paired
from shortcut_audit.audits.review.encoding import Features
from shortcut_audit.audits.review.evaluation import EvaluationSet
from shortcut_audit.audits.review.review import Predictions
from shortcut_audit.audits.review.sampling import PROBED_IMAGES, sampled_rows
from shortcut_audit.core.metrics import Floats, Integers
from shortcut_audit.core.storage import Frames
from shortcut_audit.core.tasks import Task
from shortcut_audit.data.discovered import as_attributes
from shortcut_audit.data.samples import (
    Thresholds,
    for_task,
    tasks_of,
    tested,
)
from shortcut_audit.data.scores import task_probabilities


@dataclass(frozen=True, eq=False)
class ModelOutputs:
    """Only a model that can be run has `features` and `edited` predictions."""

    samples: pd.DataFrame
    settings: Review
    clean: pd.DataFrame
    features: Floats | None = None
    # By the name of the marker or perturbation; counterfactuals lie under `redrawn/`.
    edited: Frames | None = None
    # The names of the markers and perturbations.
    tests: Sequence[str] = ()
    counterfactual_specs: Sequence[CounterfactualSpec] = ()
    # The validity checks of the counterfactuals.
    checks: pd.DataFrame | None = None
    # The members of the candidates that discovery found in this model.
    members: pd.DataFrame | None = None

    def tasks(
        self,
        thresholds: Thresholds,
        targets: Sequence[tuple[str, Sequence[str]]],
        leaked: pd.Series | None,
        seed: int,
    ) -> Iterator[Predictions]:
        names, categorical = self.settings.attributes, self.settings.categorical
        # A candidate that the study names is blank where the model has no such candidate.
        named = [name for name in names or [] if name not in self.samples]
        samples = self.samples.join(self._discovered.reindex(columns=named).astype("str"))
        for task in tasks_of(samples, thresholds):
            cases = EvaluationSet.of(
                for_task(samples, task.name), seed, names, categorical, targets
            )
            yield self.of_task(
                task, cases, None if leaked is None else leaked[cases.index].to_numpy()
            )

    def of_task(
        self, task: Task, cases: EvaluationSet, leaked: NDArray[np.bool_] | None
    ) -> Predictions:
        _, clean = self._scores(self.clean, self._tested, cases, task.name)
        interventions = self._interventions(cases, task.name, clean)
        discovered = {
            str(name): pd.Categorical(levels[cases.index])
            for name, levels in self._discovered.items()
            if name not in cases.levels
        }
        features = self._features(cases)
        return Predictions(task, cases, clean, features, interventions, leaked, discovered)

    def _features(self, cases: EvaluationSet) -> Features | None:
        if self.features is None:
            return None
        rows = cases.positions(sampled_rows(self.samples, PROBED_IMAGES).index)
        return Features(rows[rows >= 0], self.features[rows >= 0].astype(float))

    def _interventions(
        self, cases: EvaluationSet, task: str | None, clean: Floats
    ) -> Interventions | None:
        if self.edited is None:
            return None
        sample, edits = sampled_rows(self.samples, self.settings.images), {}
        for test in self.tests:
            # An edit has only the images that it took to settle its check.
            shown = sample[sample["sample_id"].isin(self.edited[test]["sample_id"])]
            rows, edited = self._scores(self.edited[test], shown, cases, task)
            edits[test] = Paired(rows, clean[rows], edited)
        return Interventions(edits, list(self._counterfactuals(cases, self.edited)))

    def _counterfactuals(self, cases: EvaluationSet, tables: Frames) -> Iterator[Counterfactuals]:
        for spec in self.counterfactual_specs:
            name, levels = spec.attribute, counterfactual_levels(self.samples, spec)
            edited = counterfactual_pairs(levels.categories, spec)
            for pair, validity in usable_pairs(self.checks, name).items():
                shown = self._tested[levels.isin(edited[pair])[self._tested.index]]
                names = (counterfactual_name(levels.categories.get_loc(level)) for level in pair)
                (rows, before), (_, after) = (
                    self._scores(tables[f"redrawn/{name}/{stem}"], shown, cases, None)
                    for stem in names
                )
                yield Counterfactuals(rows, before, after, name, *pair, *validity)

    def _scores(
        self, predictions: pd.DataFrame, shown: pd.DataFrame, cases: EvaluationSet, task: str | None
    ) -> tuple[Integers, Floats]:
        """The positions of the images that have the task's label, and their probabilities."""
        rows = cases.positions(shown.index)
        probabilities = task_probabilities(predictions, shown, task)
        return rows[rows >= 0], probabilities[rows >= 0]

    @cached_property
    def _tested(self) -> pd.DataFrame:
        return tested(self.samples)

    @cached_property
    def _discovered(self) -> pd.DataFrame:
        return (
            self.samples[[]] if self.members is None else as_attributes(self.members, self.samples)
        )
