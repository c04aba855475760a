"""Repairs each task of a model, compares the result with the old model, and decides on it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from shortcut_audit.audits.gate.config import Gate
from shortcut_audit.audits.gate.pairing import ModelPair
from shortcut_audit.audits.gate.results import differences_table
from shortcut_audit.audits.repair.causes import Audited, Causes, found_causes
from shortcut_audit.audits.repair.config import TABLES, Plan
from shortcut_audit.audits.repair.criteria import verdict_on
from shortcut_audit.audits.repair.inferred import inferred_columns
from shortcut_audit.audits.repair.repairable import BlackBox, Repairable
from shortcut_audit.audits.repair.results import (
    SUMMARY_KEYS,
    AppliedRepair,
    Outputs,
    Results,
    TaskRepairs,
)
from shortcut_audit.audits.repair.search import Attempt, RepairSearch
from shortcut_audit.audits.repair.splits import Levels, Splits, with_independent_groups
from shortcut_audit.audits.repaired import repaired_name
from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.core.summaries import Row, summary_table
from shortcut_audit.core.tasks import Task
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.discovered import is_candidate
from shortcut_audit.data.samples import for_task
from shortcut_audit.models.classifier import Classifier

FROM_OUTSIDE = (
    "needs new weights. Without a last linear layer to change, a model can only get a threshold "
    "for each level of a recorded attribute."
)
# Opens a network for one task and its tests. A black box has no such function.
Opener = Callable[[Task, Sequence[str]], Repairable]


def repair_model(
    cohort: Cohort,
    classifier: Classifier,
    audited: Audited,
    plan: Plan,
    opener: Opener | None = None,
) -> tuple[Outputs, list[Attempt]]:
    """Returns the results, and the attempts whose weights are recommended."""
    # A new layer is fitted on all images of a unit, and a threshold on the unit's score.
    counted = cohort.by_unit
    if opener and cohort.units.aggregate:
        counted = replace(cohort, samples=cohort.units.samples(cohort.samples, cohort.tasks))
    members, leaked = classifier.members, classifier.by_unit(cohort).leaked
    splits = Splits.of(
        with_independent_groups(counted),
        plan.divides_the_test_split,
        plan.is_trained,
        None if members is None else members["sample_id"][~members["held_out"]],
        () if leaked is None else cohort.samples["sample_id"][leaked],
    )
    parts, attempts = {}, list[Attempt]()
    for task in classifier.tasks(cohort):
        names = plan.settings.named or found_causes(audited, task, plan)
        causes = Causes.of(names, cohort, task, audited, plan)
        samples = for_task(splits.samples, task.name)
        own = Splits(samples, splits.is_in_sample, task.classes, plan.settings.fine_tunes)
        repair = TaskRepair(cohort, counted, classifier, plan, opener, task, causes, own)
        parts[task.name], attempt = repair.run()
        if attempt:
            attempts.append(attempt)
    recipes = {name: own.recipe for name, own in parts.items()}
    tables = {
        name: pd.concat(
            [getattr(own, name).assign(task=task) for task, own in parts.items()], ignore_index=True
        ).astype({"task": "str"})
        for name in TABLES
    }
    divided = cohort.samples.assign(split=splits.samples["split"])
    return Outputs(recipes.get(None) or _joined(recipes), **tables, divided=divided), attempts


def _joined(recipes: Mapping[Any, Any]) -> TaskRepairs:
    return TaskRepairs(
        recommended=any(own.recommended for own in recipes.values()),
        new_weights=any(own.new_weights for own in recipes.values()),
        causes=list(dict.fromkeys(name for own in recipes.values() for name in own.causes)),
        threshold={name: own.threshold for name, own in recipes.items() if own.threshold},
        tasks=recipes,
    )


@dataclass(frozen=True, eq=False)
class TaskRepair:
    cohort: Cohort
    # The same samples, with the labels and the attributes of their units.
    counted: Cohort
    classifier: Classifier
    plan: Plan
    opener: Opener | None
    task: Task
    causes: Causes
    splits: Splits
    left_out: list[str] = field(default_factory=list)

    def run(self) -> tuple[Results, Attempt | None]:
        """Returns the results, with the attempt if its weights are recommended."""
        splits, task = self.splits, self.task
        unchanged = partial(
            AppliedRepair,
            recommended=False,
            new_weights=False,
            pool_images=len(splits.development),
            judged_images=len(splits.test),
        )
        if shortages := splits.shortages({}):
            # A rare task must not keep the others from their repair.
            self._leave_out(shortages[0], is_fatal=not task.name)
            recipe = unchanged(outcome="too few", threshold=task.threshold, left_out=self.left_out)
            return Results(recipe, summary_table((), SUMMARY_KEYS), pd.DataFrame()), None
        cohort = self._with_inferred()
        levels = self._levels(cohort)
        others = [name for name in self.cohort.attributes if name not in levels]
        search = RepairSearch(self._model(levels), splits, task, self.plan)
        attempt = search.attempt(levels, splits.levels(self.counted, others))
        recipe = unchanged(
            causes=self.causes.names,
            method=attempt.chosen.method,
            settings=dict(attempt.chosen.settings),
            outcome=attempt.outcome,
            attributes=list(attempt.levels),
            edits=list(attempt.model.edits),
            threshold=search.old_point.threshold,
            old_threshold=search.old_point.threshold,
            control_threshold=attempt.before.threshold,
            left_out=self.left_out,
        )
        results = Results(recipe, attempt.summary, attempt.trials)
        if attempt.outcome != "repaired":
            return results, None
        comparison = self._comparison(cohort.by_unit, attempt, search.old_point)
        results, threshold = replace(results, comparison=comparison), attempt.after.threshold
        decision: Row = {"recommended": True, "new_weights": True, "threshold": threshold}
        if verdict_on(recipe, results, self.plan.limits)[0] != "pass":
            decision = {"outcome": "not recommended"}
        elif isinstance(attempt.model, BlackBox) and threshold:
            results = replace(results, thresholds=attempt.model.thresholds(attempt.head, threshold))
            decision = {"recommended": True, "threshold": None}
        recipe = recipe.model_copy(update=decision)
        return replace(results, recipe=recipe), attempt if recipe.new_weights else None

    def _model(self, levels: Levels) -> Repairable:
        if self.opener:
            return self.opener(self.task, self.causes.tests)
        if not self.task.is_binary or self.plan.settings.fine_tunes:
            raise AuditError(f"Fine-tuning, or a repair of three classes or more, {FROM_OUTSIDE}")
        if unseen := [*self.causes.inferred, *self.causes.tests]:
            self._leave_out(f"Removing {listing(unseen)} {FROM_OUTSIDE}", self._is_named)
        scores = self.classifier.by_unit(self.cohort).scores
        return BlackBox(self.cohort.task_scores(scores, self.task), levels)

    def _with_inferred(self) -> Cohort:
        """Returns the cohort with the repair's test set and the inferred attributes."""
        columns = dict[str, pd.Series]()
        for name in self.causes.inferred if self.opener else []:
            columns |= inferred_columns(name, self.cohort, self.classifier, self.splits, self.task)
        samples = self.counted.samples
        split = np.where(samples.index.isin(self.splits.test.index), "test", "unused")
        return replace(self.counted, samples=samples.assign(split=split, **columns))

    def _levels(self, cohort: Cohort) -> Levels:
        inferred = [name for name in cohort.attributes if name not in self.cohort.attributes]
        kept = {}
        for name, own in self.splits.levels(cohort, [*self.causes.recorded, *inferred]).items():
            # What only one class has may be the disease, unless a person has named it.
            needs_all = is_candidate(name) and not self._is_named
            if shortages := self.splits.shortages({name: own}, needs_all):
                self._leave_out(shortages[0], self._is_named and not self.task.name)
            else:
                kept[name] = own
        return kept

    def _comparison(self, cohort: Cohort, attempt: Attempt, old: Task) -> pd.DataFrame:
        plan, new = self.plan, replace(self.task, threshold=attempt.after.threshold)
        scores, rows = np.full((2, len(cohort), len(new.classes)), np.nan), self.splits.test.index
        scores[:, rows] = attempt.after.probabilities, attempt.before.probabilities
        gate = plan.part(Gate, balance=list(attempt.levels), thresholds={}, labelled_by_score=False)
        names = {"model": repaired_name(plan.model), "baseline": plan.model}
        pair = ModelPair.of(cohort, (new, old), list(scores), gate)
        return differences_table(row | names for row in pair.differences(names["model"]))

    def _leave_out(self, reason: str, is_fatal: bool) -> None:
        if is_fatal:
            raise AuditError(reason)
        self.left_out.append(reason)

    @property
    def _is_named(self) -> bool:
        return bool(self.plan.settings.named)
