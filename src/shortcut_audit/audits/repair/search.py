"""Searches for one task's repair, and scores it beside the control on groups that took no part."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import pandas as pd

from shortcut_audit.audits.repair.config import LAST_LAYER_METHODS, Method, Plan
from shortcut_audit.audits.repair.evaluation import Evaluator, Predictions, paired_summary
from shortcut_audit.audits.repair.methods import Head, detectors, fitted_head, side_by_side
from shortcut_audit.audits.repair.repairable import Repairable, Tunable
from shortcut_audit.audits.repair.results import CONTROL, Outcome
from shortcut_audit.audits.repair.selection import (
    CrossValidation,
    Trial,
    best_of,
    grown,
    needs_repair,
    tuned,
)
from shortcut_audit.audits.repair.splits import Levels, Splits
from shortcut_audit.audits.repaired import repaired_name
from shortcut_audit.core.metrics import Mask
from shortcut_audit.core.tasks import Task
from shortcut_audit.core.thresholds import least_rates, operating_points
from shortcut_audit.data.samples import labels_of


@dataclass(frozen=True)
class Attempt:
    """The selected trial, which may be the control."""

    outcome: Outcome
    chosen: Trial
    trials: pd.DataFrame
    # The attributes that it balances.
    levels: Levels
    # The model with the trial's fine-tuned weights, if it has any, and the trial's last layer.
    model: Repairable
    head: Head
    # The predictions of the control and of the trial for the test set, and their estimates.
    before: Predictions
    after: Predictions
    summary: pd.DataFrame


class RepairSearch:
    def __init__(self, model: Repairable, splits: Splits, task: Task, plan: Plan) -> None:
        self.model, self.splits, self.plan = model, splits, plan
        self._embeddings = model.embed(splits.development, is_development=True)
        self._validation_rows = splits.development[splits.is_validation]
        old = self._embeddings[splits.is_validation].predictions(model.head, None).probabilities
        labels = labels_of(self._validation_rows)
        # An audit of the validation images judges the old model at this operating point.
        self.old_point = operating_points(task, labels, old, plan.requirements, plan.limits)[0]
        self._old_decisions = self.old_point.decide(old)
        self._minima = least_rates(task, plan.requirements, plan.limits)
        self._tuned_models: dict[Trial, Repairable] = {}

    def attempt(self, levels: Levels, watched: Levels) -> Attempt:
        """The model should stop relying on `levels` and its edits, and not start on `watched`."""
        old = self.model.head
        validation = CrossValidation(
            self.splits, levels, self._old_decisions, self.model.has_bias, self._minima
        )
        control = validation.trial(CONTROL, {}, self._embeddings, lambda _: old)
        scores = Evaluator(validation.held_out, self.plan.seed)(control.predictions)
        is_needed, methods = needs_repair(scores, self.plan.limits.reliance), self._methods(levels)
        trials = list(self._trials(validation, methods)) if is_needed else []
        chosen = best_of(trials, control)
        # A new last layer can learn another shortcut. That is then balanced too, in a new search.
        if learned := self._newly_learned(watched, control, chosen):
            # The weights of the last search are not needed again.
            self._tuned_models.clear()
            others = {name: own for name, own in watched.items() if name not in learned}
            return self.attempt({**levels, **learned}, others)
        outcome: Outcome = "nothing better" if methods else "no method"
        outcome = outcome if is_needed else "nothing to repair"
        outcome = outcome if levels or self.model.edits else "nothing suspected"
        model = self._tuned_models.get(chosen, self.model)
        head = old if chosen is control else chosen.head
        test = self.model.embed(self.splits.test)
        before = test.predictions(old, control.predictions.threshold)
        test = test if model is self.model else model.embed(self.splits.test)
        after = test.predictions(head, chosen.predictions.threshold)
        return Attempt(
            outcome if chosen is control else "repaired",
            chosen,
            pd.DataFrame([trial.to_row(trial is chosen) for trial in (control, *trials)]),
            levels,
            model,
            head,
            before,
            after,
            self._summary(levels, watched, before, after),
        )

    def _summary(self, levels: Levels, watched: Levels, *predictions: Predictions) -> pd.DataFrame:
        strata = (self.splits.strata(self.splits.test, own) for own in (levels, watched))
        name, seed = repaired_name(self.plan.model), self.plan.seed
        summary, others = (
            paired_summary(name, Evaluator(own, seed), *predictions) for own in strata
        )
        others = others.assign(is_largest=False).dropna(subset="attribute")
        return pd.concat([summary, others], ignore_index=True)

    def _newly_learned(self, watched: Levels, control: Trial, chosen: Trial) -> Levels:
        """Returns the attributes that the winner has come to rely on, if they can be balanced."""
        evaluator = Evaluator(self.splits.strata(self._validation_rows, watched), self.plan.seed)
        before, after = (evaluator(trial.predictions) for trial in (control, chosen))
        names = grown(before, after, self.plan.limits.reliance)
        shortages = partial(self.splits.shortages, needs_all=True)
        return {name: watched[name] for name in names if not shortages({name: watched[name]})}

    def _methods(self, levels: Levels) -> list[Method]:
        applies = {"refit": levels, "erase": levels, "augment": self.model.edits}
        methods = self.plan.settings.methods or LAST_LAYER_METHODS
        return [method for method in methods if applies.get(method, True)]

    def _trials(self, validation: CrossValidation, methods: Sequence[Method]) -> Iterator[Trial]:
        def fine_tuned(method: Method, values: Mapping[str, float]) -> Trial:
            assert isinstance(self.model, Tunable)
            rows, fitting = self.splits.development, ~self.splits.is_validation
            model = self.model.fine_tuned(rows[fitting], validation.development[fitting], values)
            trial = validation.trial(method, values, model.embed(rows, True), lambda _: model.head)
            self._tuned_models[trial] = model
            return trial

        def new_head(method: Method, values: Mapping[str, float]) -> Trial:
            def fit(mask: Mask) -> Head:
                own, strata = self._embeddings[mask], validation.development[mask]
                pairs = own.pairs if method == "augment" else []
                head = fitted_head(
                    own.features, strata, **values, pairs=pairs, has_bias=self.model.has_bias
                )
                if method == "refit":
                    return head
                return side_by_side(head, self.model.head, detectors(own.features, strata))

            return validation.trial(method, values, self._embeddings, fit)

        settings, seed = self.plan.settings, self.plan.seed
        for method in methods:
            if method in LAST_LAYER_METHODS:
                yield from tuned(method, new_head, settings.trials, seed)
            else:
                yield from tuned(method, fine_tuned, settings.fine_tuning_trials, seed)
