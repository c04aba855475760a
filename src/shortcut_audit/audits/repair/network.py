"""Shows a network the images of a repair, and gives it the recommended weights."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import cast

import numpy as np
import pandas as pd
from torch import Tensor

from shortcut_audit.audits.outcomes import Outcome
from shortcut_audit.audits.repair.causes import Audited
from shortcut_audit.audits.repair.config import Plan
from shortcut_audit.audits.repair.evaluation import Pairs
from shortcut_audit.audits.repair.fine_tuning import fine_tune, weights_of
from shortcut_audit.audits.repair.last_layer import LastLayer, NoLastLayerError
from shortcut_audit.audits.repair.methods import Head
from shortcut_audit.audits.repair.results import Outputs
from shortcut_audit.audits.repair.run import repair_model
from shortcut_audit.audits.repair.selection import Embeddings
from shortcut_audit.audits.repair.splits import Strata
from shortcut_audit.audits.repaired import BACKGROUND
from shortcut_audit.audits.swaps import FEWEST_SETS, swap, swapping_sets
from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.predictions import custom_name
from shortcut_audit.core.tasks import Task
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.conditions import Condition, Edit
from shortcut_audit.data.samples import PROBED_IMAGES, has_label, labels_of, sampled_rows
from shortcut_audit.edits.config import perturbation_in
from shortcut_audit.edits.markers import marker_edits
from shortcut_audit.edits.masks import Masks
from shortcut_audit.edits.perturbations import edits_of
from shortcut_audit.models.external.wrapped import WrappedClassifier
from shortcut_audit.models.forward_pass import NetworkClassifier
from shortcut_audit.models.prediction import features_of, predict

# The last layer is recognised by its scores for this many images.
TRIED_IMAGES = 16
# This many pairs show what an edit changes, and each costs a pass of the model.
MOST_EDITED = 1000
# With fewer, a halved effect would not be significant.
FEWEST_EDITED = 300
# For an attribute, the same images generated at each of its levels. The test set has none.
Counterfactuals = Mapping[str, Sequence[Condition]]
Weights = dict[str, Tensor]


def repair_network(
    cohort: Cohort,
    classifier: NetworkClassifier,
    audited: Audited,
    plan: Plan,
    counterfactuals: Counterfactuals,
) -> tuple[Outputs, Weights]:
    """Returns the results, and the tensors that a recommended repair changes."""
    network, images = classifier.network, classifier.images
    try:
        layer = LastLayer.of(network, Condition(images, cohort.test_rows[:TRIED_IMAGES]))
    except NoLastLayerError:
        scores, samples = classifier.scores.copy(), cohort.samples
        if not plan.divides_the_test_split:
            rows = np.flatnonzero(has_label(samples) & samples["split"].isin(["train", "val"]))
            scores[rows] = predict(network, Condition(images, rows))
        return repair_model(cohort, replace(classifier, scores=scores), audited, plan)[0], {}
    known = {}
    if isinstance(network, WrappedClassifier):
        # The audit's pass has read these from the same layer.
        probed = sampled_rows(cohort.samples, PROBED_IMAGES).index
        known = dict(zip(probed, classifier.forward_pass.embeddings, strict=True))

    def opened(task: Task, tests: Sequence[str]) -> Network:
        own = layer.of_task(cohort.outputs.index(task.name)) if task.name else layer
        return Network(cohort, classifier, task, own, tests, counterfactuals, plan, known)

    outputs, attempts = repair_model(cohort, classifier, audited, plan, opened)
    changed: Weights = {}
    for attempt in attempts:
        model = cast(Network, attempt.model)
        changed |= model.tuned
        changed |= model.layer.written(network.module.state_dict() | changed, attempt.head)
    return outputs, changed


@dataclass(frozen=True, eq=False)
class Network:
    """One task of a network. Its weights are changed only while it is fine-tuned."""

    cohort: Cohort
    classifier: NetworkClassifier
    task: Task
    layer: LastLayer
    tests: Sequence[str]
    counterfactuals: Counterfactuals
    plan: Plan
    # The features of the unedited images by their rows, which the tasks share.
    known: dict[int, np.ndarray]
    # The weights that fine-tuning has changed.
    tuned: Weights = field(default_factory=dict)

    @property
    def head(self) -> Head:
        return self.layer.read(self.classifier.network.module.state_dict() | self.tuned)

    @property
    def has_bias(self) -> bool:
        return self.layer.has_bias

    @property
    def edits(self) -> list[str]:
        return [*self.tests, *self.counterfactuals]

    def embed(self, rows: pd.DataFrame, is_development: bool = False) -> Embeddings:
        with self._loaded():
            missing = np.array([row for row in rows.index if row not in self.known], np.intp)
            self.known.update(zip(missing, self._features(missing), strict=True))
            clean = np.array([self.known[row] for row in rows.index])
            pairs = [*self._edited(rows, clean), *self._swapped(rows)]
            pairs += self._generated(rows) if is_development else []
            return Embeddings(clean, pairs, self.cohort.units.among(rows.index.to_numpy()))

    def fine_tuned(
        self, rows: pd.DataFrame, strata: Strata, settings: Mapping[str, float]
    ) -> "Network":
        network, plan = self.classifier.network, self.plan
        versions = [
            Condition(self.classifier.images, rows.index.to_numpy(), edit)
            for edit in (None, *self._exact_edits().values())
        ]
        original = weights_of(network)
        fine_tune(network, versions, strata, plan.settings.epochs, plan.seed, **settings)
        tuned = {k: new for k, new in weights_of(network).items() if not new.equal(original[k])}
        network.module.load_state_dict(original)
        return replace(self, tuned=tuned, known={})

    def _edited(self, rows: pd.DataFrame, clean: np.ndarray) -> Iterator[Pairs]:
        """Where there are enough images, the edits together cost one pass over them."""
        edits, order = self._exact_edits(), self._order(rows)
        for name, edit in edits.items():
            own = order[: np.clip(len(rows) // len(edits), FEWEST_EDITED, MOST_EDITED)]
            yield Pairs(name, own, clean[own], self._features(rows.index.to_numpy()[own], edit))

    def _swapped(self, rows: pd.DataFrame) -> Iterator[Pairs]:
        """Pairs an image on a negative's background with the same on a positive's."""
        if BACKGROUND not in self.tests:
            return
        samples, images = self.cohort.samples, self.classifier.images
        split = np.where(samples.index.isin(rows.index), "test", "unused")
        cohort = replace(self.cohort, samples=samples.assign(split=split))
        masks = Masks(cohort.masks, self.classifier.network.zooms)
        for label in self.task.positives:
            outcome = Outcome(self.task, label, None, labels_of(rows))
            most = MOST_EDITED // 4 // len(self.task.positives)
            sets = swapping_sets(cohort, outcome, max(most, FEWEST_SETS), self.plan.seed)
            if sets.shape[1] < FEWEST_SETS:
                raise AuditError(
                    f"A repair of the background needs masks for {FEWEST_SETS} patients of each "
                    "class, among the images that fit it and among those that test it. Add masks."
                )
            before, after = (
                np.vstack(
                    [self._features(sets[n], swap(images, masks, sets, n, donor)) for n in (0, 1)]
                )
                for donor in (0, 1)
            )
            name = BACKGROUND if self.task.is_binary else f"{BACKGROUND} {self.task.classes[label]}"
            yield Pairs(name, rows.index.get_indexer(sets.ravel()), before, after)

    def _generated(self, rows: pd.DataFrame) -> Iterator[Pairs]:
        order = self._order(rows)
        for name, versions in self.counterfactuals.items():
            for pair in combinations(versions, 2):
                is_shared = rows.index[order].isin(np.intersect1d(pair[0].rows, pair[1].rows))
                if len(own := order[is_shared][:MOST_EDITED]):
                    shown = rows.index.to_numpy()[own]
                    yield Pairs(name, own, *(self._features(shown, one.edit) for one in pair))

    def _exact_edits(self) -> dict[str, Edit]:
        plan, masks = self.plan, Masks(self.cohort.masks, self.classifier.network.zooms)
        specs = {custom_name(name): function for name, function in plan.edits.items()}
        wanted = {
            test: own for test in self.tests if (own := perturbation_in(test) or specs.get(test))
        }
        edits = edits_of(wanted, plan.seed, masks) | marker_edits(plan.markers, self.cohort.samples)
        on_views = self.classifier.network.on_views
        return {test: on_views(edit) for test in self.tests if (edit := edits.get(test))}

    def _features(self, rows: np.ndarray, edit: Edit | None = None) -> np.ndarray:
        condition = Condition(self.classifier.images, rows, edit)
        return features_of(self.classifier.network, condition).float().numpy()

    def _order(self, rows: pd.DataFrame) -> np.ndarray:
        return np.random.default_rng(self.plan.seed).permutation(len(rows))

    @contextmanager
    def _loaded(self) -> Iterator[None]:
        module = self.classifier.network.module
        original = {key: module.state_dict()[key].clone() for key in self.tuned}
        if self.tuned:
            module.load_state_dict(self.tuned, strict=False)
        yield
        if self.tuned:
            module.load_state_dict(original, strict=False)
