"""Repairs one model in place, and scores it beside the control on groups that took no part."""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import softmax

from shortcut_audit.audits.repair.calibration import Aim, rates_at
from shortcut_audit.audits.repair.cells import Cells, shortages
from shortcut_audit.audits.repair.config import CHEAP, Method, Repair
from shortcut_audit.audits.repair.fine_tuning import fine_tune
from shortcut_audit.audits.repair.heads import Head, Pairs, fitted_head
from shortcut_audit.audits.repair.last_layer import LastLayer
from shortcut_audit.audits.repair.parts import Mask, Parts
from shortcut_audit.audits.repair.proof import proof
from shortcut_audit.audits.repair.results import CONTROL, Recipe, Results
from shortcut_audit.audits.repair.scores import Scorer
from shortcut_audit.audits.repair.trials import Chooser, Embedded, Trial
from shortcut_audit.audits.repair.tuning import best_of, grown, needs_repair, tuned
from shortcut_audit.core.bootstrap import Bootstrap
from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.data.conditions import Condition, Edit
from shortcut_audit.data.samples import class_names
from shortcut_audit.models.classifier import TorchClassifier
from shortcut_audit.models.prediction import features_of

TRIED_IMAGES, MOST_EDITED = 16, 1000


@dataclass(frozen=True)
class Shortcuts:
    """What the model should stop following."""

    # Each sample's level of each attribute. Minor levels are missing.
    levels: Mapping[str, pd.Categorical]
    # Exact edits, such as markers.
    edits: Mapping[str, Edit]
    # For an attribute, the same images generated at each of its levels. They never judge.
    counterfactuals: Mapping[str, Sequence[Condition]]
    # The levels of the study's other attributes, which a repair must not start to follow.
    watched: Mapping[str, pd.Categorical] = field(default_factory=dict)


@dataclass(frozen=True)
class Repairer:
    # The name of the repaired model.
    name: str
    classifier: TorchClassifier
    images: np.ndarray
    parts: Parts
    shortcuts: Shortcuts
    settings: Repair
    # The declared threshold, whose operating point is kept, or else the rates to aim at.
    operating_point: float | Aim
    limit: float
    seed: int

    def repair(self) -> Results:
        pool, judging = map(self._cells, (self.parts.pool, self.parts.judged))
        if problems := shortages(pool, self._held_out, judging):
            raise AuditError(" ".join(problems))
        old = self._layer.read(self.classifier)
        control = self._chooser.trial(CONTROL, {}, self._pool, lambda _: old, calibrates=False)
        cells = self._chooser.cells
        scores = Scorer(cells, Bootstrap(cells.groups, self.seed))(control.answers)
        is_needed = needs_repair(scores, self.limit)
        trials = list(self._trials()) if is_needed else []
        chosen = best_of(trials, control)
        if added := self._newly_followed(control, chosen):
            return self._with(added).repair()
        judged = self._embedded(self.parts.judged)
        before = after = judged.answers(old, control.answers.threshold)
        if chosen is not control:
            if chosen.state:
                self.classifier.network.load_state_dict(chosen.state)
                judged = self._embedded(self.parts.judged)
            self._layer.write(self.classifier, chosen.head())
            after = judged.answers(self._layer.read(self.classifier), chosen.answers.threshold)
        summary = proof(self.name, judging, before, after, self.seed)
        others = Cells.of(self.parts.judged, judging.classes, self.shortcuts.watched)
        seen = proof(self.name, others, before, after, self.seed).assign(is_largest=False)
        summary = pd.concat([summary, seen.dropna(subset="attribute")], ignore_index=True)
        rows = [
            {name: getattr(trial, name) for name in ("method", "untied_auc", "dependence", "merit")}
            | {"chosen": trial is chosen, **trial.settings}
            for trial in (control, *trials)
        ]
        return Results(self._recipe(chosen, control, is_needed), summary, pd.DataFrame(rows))

    def _newly_followed(self, control: Trial, chosen: Trial) -> dict[str, pd.Categorical]:
        """The watched attributes that the winner has taken to, as far as they can be balanced."""
        watched, classes = self.shortcuts.watched, self._chooser.pool.classes
        cells = Cells.of(self.parts.pool[self._chooser.is_choosing], classes, watched)
        scorer = Scorer(cells, Bootstrap(cells.groups, self.seed))
        names = grown(scorer(control.answers), scorer(chosen.answers), self.limit)

        def can_be_balanced(name: str) -> bool:
            parts = self.parts.pool, self.parts.judged
            pool, judged = (Cells.of(rows, classes, {name: watched[name]}) for rows in parts)
            return not shortages(pool, self._held_out, judged)

        return {name: watched[name] for name in names if can_be_balanced(name)}

    def _with(self, added: Mapping[str, pd.Categorical]) -> "Repairer":
        levels = {**self.shortcuts.levels, **added}
        watched = {name: own for name, own in self.shortcuts.watched.items() if name not in added}
        wider = replace(self, shortcuts=replace(self.shortcuts, levels=levels, watched=watched))
        # The features are kept, so that this costs no further pass of the model.
        vars(wider).update(_pool=self._pool, _layer=self._layer)
        return wider

    def _trials(self) -> Iterator[Trial]:
        for method in self._methods:
            count = self.settings.trials if method in CHEAP else self.settings.fine_tuning_trials
            attempt = self._new_head if method in CHEAP else self._fine_tuned
            yield from tuned(method, attempt, count, seed_for(self.seed, method))

    def _new_head(self, method: Method, settings: Mapping[str, float]) -> Trial:
        def fit(mask: Mask) -> Head:
            own, cells = self._pool[mask], self._chooser.pool[mask]
            pairs = own.pairs if method == "augment" else []
            return fitted_head(own.features, cells, **settings, pairs=pairs)

        return self._chooser.trial(method, settings, self._pool, fit)

    def _fine_tuned(self, method: Method, settings: Mapping[str, float]) -> Trial:
        network, fitting = self.classifier.network, ~self._chooser.is_choosing
        original = deepcopy(network.state_dict())
        images = Condition(self.images, self.parts.pool.index.to_numpy()[fitting])
        cells, edits = self._chooser.pool[fitting], list(self.shortcuts.edits.values())
        fine_tune(
            self.classifier, images, cells, edits, self.settings.epochs, self.seed, **settings
        )
        embedded, head = self._embedded(self.parts.pool, True), self._layer.read(self.classifier)
        state = {key: tensor.to("cpu", copy=True) for key, tensor in network.state_dict().items()}
        network.load_state_dict(original)
        return replace(self._chooser.trial(method, settings, embedded, lambda _: head), state=state)

    def _embedded(self, rows: pd.DataFrame, is_pool: bool = False) -> Embedded:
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
        for name, versions in self.shortcuts.counterfactuals.items() if is_pool else []:
            for first, second in combinations(versions, 2):
                is_shared = rows.index[order].isin(np.intersect1d(first.rows, second.rows))
                if len(own := order[is_shared][:MOST_EDITED]):
                    pairs.append(Pairs(name, own, features(first, own), features(second, own)))
        return Embedded(clean, pairs)

    def _cells(self, rows: pd.DataFrame) -> Cells:
        return Cells.of(rows, class_names(self.parts.samples), self.shortcuts.levels)

    def _recipe(self, chosen: Trial, control: Trial, is_needed: bool) -> Recipe:
        outcome = "nothing better" if self._methods else "no method"
        outcome = outcome if is_needed else "nothing to repair"
        if not (self.shortcuts.levels or self.shortcuts.edits):
            outcome = "nothing suspected"
        return Recipe(
            method=chosen.method,
            settings=dict(chosen.settings),
            outcome=outcome if chosen is control else "repaired",
            attributes=list(self.shortcuts.levels),
            edits=[*self.shortcuts.edits, *self.shortcuts.counterfactuals],
            threshold=chosen.answers.threshold,
            control_threshold=control.answers.threshold,
            pool_images=len(self.parts.pool),
            judged_images=len(self.parts.judged),
        )

    @cached_property
    def _methods(self) -> list[Method]:
        has_pairs = bool(self.shortcuts.edits or self.shortcuts.counterfactuals)
        applies = {
            "refit": self.shortcuts.levels,
            "erase": self.shortcuts.levels,
            "augment": has_pairs,
        }
        return [method for method in self.settings.methods or CHEAP if applies.get(method, True)]

    @cached_property
    def _held_out(self) -> list[Mask]:
        return self.parts.held_out(cross_fits=set(self._methods) <= set(CHEAP))

    @cached_property
    def _layer(self) -> LastLayer:
        few = Condition(self.images, self.parts.pool.index.to_numpy()[:TRIED_IMAGES])
        return LastLayer.of(self.classifier, few)

    @cached_property
    def _pool(self) -> Embedded:
        return self._embedded(self.parts.pool, True)

    @cached_property
    def _chooser(self) -> Chooser:
        pool, aim = self._cells(self.parts.pool), self.operating_point
        if not isinstance(aim, tuple):
            choosing = np.any(self._held_out, axis=0)
            logits = self._layer.read(self.classifier)(self._pool.features[choosing])
            aim = rates_at(aim, softmax(logits, axis=1), pool[choosing])
        return Chooser(pool, self._held_out, aim)
