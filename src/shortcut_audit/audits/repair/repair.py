"""Repairs one model in place, and scores it beside the control on groups that took no part."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import softmax

from shortcut_audit.audits.repair.config import LAST_LAYER_METHODS, Method, Repair
from shortcut_audit.audits.repair.evaluation import Evaluator, Pairs, Predictions, paired_summary
from shortcut_audit.audits.repair.last_layer import Head, LastLayer
from shortcut_audit.audits.repair.methods import fine_tune, fitted_head, weights_of
from shortcut_audit.audits.repair.results import CONTROL, AppliedRepair, Results
from shortcut_audit.audits.repair.selection import (
    CrossValidation,
    Embeddings,
    OperatingPoint,
    Trial,
    best_of,
    grown,
    needs_repair,
    rates_at,
    tuned,
)
from shortcut_audit.audits.repair.splits import Levels, Splits
from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.metrics import Mask
from shortcut_audit.data.conditions import Condition, Edit
from shortcut_audit.models.prediction import features_of
from shortcut_audit.models.torch_classifier import TorchClassifier

# The last layer is recognised by its scores for this many images.
TRIED_IMAGES = 16
# This many pairs show what an edit changes, and each costs a pass of the model.
MOST_EDITED = 1000


@dataclass(frozen=True)
class Shortcuts:
    """What the model should stop relying on."""

    levels: Levels
    # Exact edits, such as markers.
    edits: Mapping[str, Edit]
    # For an attribute, the same images generated at each of its levels. The test set has none.
    counterfactuals: Mapping[str, Sequence[Condition]]
    # The levels of the study's other attributes, which a repair must not start to rely on.
    watched: Levels = field(default_factory=dict)
    # Why a suspected candidate is not among the levels.
    left_out: Sequence[str] = ()


@dataclass(frozen=True)
class Repairer:
    # The name of the repaired model.
    name: str
    classifier: TorchClassifier
    images: np.ndarray
    splits: Splits
    shortcuts: Shortcuts
    settings: Repair
    # The declared threshold, whose operating point is kept, or else the rates to aim at.
    operating_point: float | OperatingPoint
    limit: float
    seed: int

    def repair(self) -> Results:
        levels = dict(self.shortcuts.levels)
        if problems := self.splits.shortages(levels, self._folds):
            raise AuditError(" ".join(problems))
        old = self._layer.read(self.classifier)
        # A new last layer can learn another shortcut. That is then balanced too, in a new search.
        while True:
            validation, methods = self._cross_validation(levels, old), self._methods(levels)
            control = validation.trial(CONTROL, {}, self._embeddings, lambda _: old)
            scores = Evaluator(validation.held_out, self.seed)(control.predictions)
            is_needed = needs_repair(scores, self.limit)
            trials = list(self._trials(validation, methods)) if is_needed else []
            chosen = best_of(trials, control)
            watched = {n: own for n, own in self.shortcuts.watched.items() if n not in levels}
            if not (learned := self._newly_learned(watched, control, chosen)):
                break
            levels |= learned
        outcome = "nothing better" if methods else "no method"
        outcome = outcome if is_needed else "nothing to repair"
        outcome = outcome if levels or self.shortcuts.edits else "nothing suspected"
        recipe = AppliedRepair(
            method=chosen.method,
            settings=dict(chosen.settings),
            outcome=outcome if chosen is control else "repaired",
            attributes=list(levels),
            edits=[*self.shortcuts.edits, *self.shortcuts.counterfactuals],
            threshold=chosen.predictions.threshold,
            control_threshold=control.predictions.threshold,
            pool_images=len(self.splits.development),
            judged_images=len(self.splits.test),
            left_out=tuple(self.shortcuts.left_out),
        )
        summary = self._summary(levels, watched, *self._apply(chosen, control))
        rows = [trial.to_row(trial is chosen) for trial in (control, *trials)]
        return Results(recipe, summary, pd.DataFrame(rows))

    def _apply(self, chosen: Trial, control: Trial) -> tuple[Predictions, Predictions]:
        """Gives the model the chosen weights. Returns its test predictions before and after."""
        test, head = self._embed(self.splits.test), self._layer.read(self.classifier)
        before = test.predictions(head, control.predictions.threshold)
        if chosen is control:
            return before, before
        if chosen.state:
            self.classifier.network.load_state_dict(chosen.state)
            test = self._embed(self.splits.test)
        self._layer.write(self.classifier, chosen.head())
        head = self._layer.read(self.classifier)
        return before, test.predictions(head, chosen.predictions.threshold)

    def _summary(self, levels: Levels, watched: Levels, *predictions: Predictions) -> pd.DataFrame:
        strata = (self.splits.strata(self.splits.test, own) for own in (levels, watched))
        summary, others = (
            paired_summary(self.name, Evaluator(own, self.seed), *predictions) for own in strata
        )
        others = others.assign(is_largest=False).dropna(subset="attribute")
        return pd.concat([summary, others], ignore_index=True)

    def _newly_learned(self, watched: Levels, control: Trial, chosen: Trial) -> Levels:
        """Returns the attributes that the winner has come to rely on, if they can be balanced."""
        rows = self.splits.development[np.any(self._folds, axis=0)]
        evaluator = Evaluator(self.splits.strata(rows, watched), self.seed)
        names = grown(evaluator(control.predictions), evaluator(chosen.predictions), self.limit)
        shortages = partial(self.splits.shortages, folds=self._folds, needs_all=True)
        return {name: watched[name] for name in names if not shortages({name: watched[name]})}

    def _methods(self, levels: Levels) -> list[Method]:
        has_pairs = self.shortcuts.edits or self.shortcuts.counterfactuals
        applies = {"refit": levels, "erase": levels, "augment": has_pairs}
        return [m for m in self.settings.methods or LAST_LAYER_METHODS if applies.get(m, True)]

    def _cross_validation(self, levels: Levels, old: Head) -> CrossValidation:
        strata, aim = self.splits.strata(self.splits.development, levels), self.operating_point
        if not isinstance(aim, tuple):
            rows = np.any(self._folds, axis=0)
            aim = rates_at(aim, softmax(old(self._embeddings.features[rows]), axis=1), strata[rows])
        return CrossValidation(strata, self._folds, aim, self._layer.has_bias)

    def _trials(self, validation: CrossValidation, methods: Sequence[Method]) -> Iterator[Trial]:
        for method in methods:
            attempt, count = self._new_head, self.settings.trials
            if method not in LAST_LAYER_METHODS:
                attempt, count = self._fine_tuned, self.settings.fine_tuning_trials
            yield from tuned(method, partial(attempt, validation), count, self.seed)

    def _new_head(
        self, validation: CrossValidation, method: Method, settings: Mapping[str, float]
    ) -> Trial:
        def fit(mask: Mask) -> Head:
            own, strata = self._embeddings[mask], validation.development[mask]
            pairs = own.pairs if method == "augment" else []
            return fitted_head(
                own.features, strata, **settings, pairs=pairs, has_bias=self._layer.has_bias
            )

        return validation.trial(method, settings, self._embeddings, fit)

    def _fine_tuned(
        self, validation: CrossValidation, method: Method, settings: Mapping[str, float]
    ) -> Trial:
        classifier, rows = self.classifier, self.splits.development
        original, fitting = weights_of(classifier), ~validation.is_held_out
        images = Condition(self.images, rows.index.to_numpy()[fitting])
        strata, edits = validation.development[fitting], list(self.shortcuts.edits.values())
        fine_tune(classifier, images, strata, edits, self.settings.epochs, self.seed, **settings)
        embeddings, head = self._embed(rows, is_development=True), self._layer.read(classifier)
        state = weights_of(classifier)
        classifier.network.load_state_dict(original)
        return replace(validation.trial(method, settings, embeddings, lambda _: head), state=state)

    def _embed(self, rows: pd.DataFrame, is_development: bool = False) -> Embeddings:
        """The edits together show the model at most as many images as `rows` has."""

        def features(condition: Condition, positions: np.ndarray) -> np.ndarray:
            shown = replace(condition, rows=rows.index.to_numpy()[positions])
            return features_of(self.classifier, shown).float().numpy()

        plain, edits = Condition(self.images, rows.index.to_numpy()), self.shortcuts.edits
        clean, pairs = features(plain, np.arange(len(rows))), []
        order = np.random.default_rng(self.seed).permutation(len(rows))
        for name, edit in edits.items():
            own = order[: min(MOST_EDITED, len(rows) // len(edits))]
            pairs.append(Pairs(name, own, clean[own], features(replace(plain, edit=edit), own)))
        for name, versions in self.shortcuts.counterfactuals.items() if is_development else []:
            for first, second in combinations(versions, 2):
                is_shared = rows.index[order].isin(np.intersect1d(first.rows, second.rows))
                if len(own := order[is_shared][:MOST_EDITED]):
                    pairs.append(Pairs(name, own, features(first, own), features(second, own)))
        return Embeddings(clean, pairs)

    @cached_property
    def _folds(self) -> list[Mask]:
        return self.splits.folds(cross_validates=not self.settings.fine_tunes)

    @cached_property
    def _layer(self) -> LastLayer:
        few = Condition(self.images, self.splits.development.index.to_numpy()[:TRIED_IMAGES])
        return LastLayer.of(self.classifier, few)

    @cached_property
    def _embeddings(self) -> Embeddings:
        return self._embed(self.splits.development, is_development=True)
