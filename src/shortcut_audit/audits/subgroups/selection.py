"""Finds whether a model's scores decided which test images got a label, and corrects for that.

In screening, flagged cases are followed up and few others are. The labelled images then overstate
the sensitivity. Weighting each by the inverse of its chance of a label undoes this verification
bias (Alonzo and Pepe, 2005), as far as nothing but the score and the attributes decided.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.sparse import csc_array, hstack

from shortcut_audit.audits.subgroups.evaluation import EvaluationSet
from shortcut_audit.core.metrics import Floats, Integers, Mask
from shortcut_audit.core.tasks import ABSENT_PRESENT, Task
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.levels import BLANK

# A cut of the images counts if its likelihood ratio statistic is above this. The best of all cuts
# reaches it by chance about once in a thousand times.
LEAST_DEVIANCE = 20
# The chance of a label is not estimated on fewer images.
FEWEST_IN_STRATUM = 10
MAY_BE_MISSING = "But the missing labels could account for that."


@dataclass(frozen=True)
class Selection:
    """One task's scored test images, whose class here is whether they have a label."""

    images: EvaluationSet
    # Each image's own class, or -1.
    labels: Integers
    # Each image's chance of a label, if that goes with the scores.
    chances: Floats | None
    # The number of test images that have neither a label nor a score, and await none at a target.
    unscored: int

    @classmethod
    def of(
        cls, cohort: Cohort, task: Task, cases: EvaluationSet, scores: Floats
    ) -> "Selection | None":
        """Returns None if every test image has a label. `scores` has a row for each sample."""
        if len(cases) == len(cohort.test_rows):
            return None
        labels, is_scored = cohort.labels(task), np.isfinite(scores.sum(axis=1))
        targets = [(target.attribute, [target.level]) for target in cases.targets]
        given = cohort, Task(ABSENT_PRESENT), cases.seed, list(cases.levels), targets
        every, images = (
            EvaluationSet.of(*given, np.where(is_kept, labels >= 0, -1))
            for is_kept in (True, is_scored)
        )
        # The empty rows at the end of a sheet are no images.
        blanks = [own == BLANK for own in every.levels.values()]
        is_empty = np.all(blanks, axis=0) if blanks else False
        unscored = int(np.sum(~(is_scored[every.index] | is_empty | awaiting_labels(every))))
        return cls(images, labels[images.index], _chances(images, scores[images.index]), unscored)

    def unknown(self, is_by_score: bool) -> Mask:
        """Finds the images without a label that no weight is known to stand for."""
        if self.chances is None:
            return np.zeros(len(self.images), bool)
        is_open = self.chances == 0 if is_by_score else self.images.labels == 0
        return is_open & ~awaiting_labels(self.images)

    def weighted(self, cases: EvaluationSet) -> EvaluationSet:
        if self.chances is None:
            return cases
        return replace(cases, weights=1 / self.chances[self.images.positions(cases.index)])


def awaiting_labels(images: EvaluationSet) -> Mask:
    """Finds the images of the targets that have no label at all, which have their own finding."""
    members = [own.members for own in images.targets if not images.labels[own.members].any()]
    return np.any([np.zeros(len(images), bool), *members], axis=0)


def _chances(images: EvaluationSet, scores: Floats) -> Floats | None:
    """The strata are the leaves of a tree, since neither the cut-off nor its site is known."""
    used = ~awaiting_labels(images)
    if (is_labelled := images.labels[used]).all():
        return None
    from sklearn.tree import DecisionTreeClassifier  # Slow to import, and seldom needed.

    own = pd.DataFrame(scores[used]).rank()
    # One flagged image often brings a follow-up of the whole patient.
    ranks = csc_array(np.c_[own, own.groupby(images.groups[used]).transform("max")])
    features = hstack([ranks, *_one_hot([each[used] for each in images.levels.values()])], "csc")
    # Where whole patients lack their labels, their images are not independent.
    residuals = is_labelled - is_labelled.mean()
    clustering = (np.bincount(images.groups[used], residuals) ** 2).sum() / (residuals**2).sum()
    least_gain = LEAST_DEVIANCE * max(clustering, 1) / (2 * np.log(2) * used.sum())
    tree = DecisionTreeClassifier(
        criterion="entropy",
        min_samples_leaf=FEWEST_IN_STRATUM,
        min_impurity_decrease=least_gain,
        random_state=0,
    ).fit(features, is_labelled)
    if not tree.feature_importances_[: ranks.shape[1]].any():
        return None
    chances = np.ones(len(images))
    chances[used] = tree.predict_proba(features)[:, 1]
    return chances


def _one_hot(attributes: Sequence[pd.Categorical]) -> list[csc_array]:
    places = ((np.arange(len(own), dtype=np.int32), own.codes) for own in attributes)
    return [csc_array((np.ones(len(rows)), (rows, codes))) for rows, codes in places]
