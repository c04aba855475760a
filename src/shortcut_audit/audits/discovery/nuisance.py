"""Shows that a factor is no sign of the disease, although it goes with the label."""

from functools import cached_property

import numpy as np
import torch
from torch.nn.functional import max_pool2d

from shortcut_audit.audits.discovery.candidate import Candidate
from shortcut_audit.audits.discovery.criteria import (
    FAR_APART,
    is_a_source,
    is_discrete,
    is_label_correlated,
)
from shortcut_audit.audits.discovery.descriptions import is_local
from shortcut_audit.audits.discovery.results import BACKGROUND, SOURCE
from shortcut_audit.core.metrics import Floats, Integers
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.discovered import ACQUISITION
from shortcut_audit.data.looks import Looks, border_separation, looks_in
from shortcut_audit.edits.masks import Masks

# The border shows a factor if it alone parts the factor's sides by this many deviations.
IN_BORDER = 2.5
# A factor's place is known to within this many pixels,
TOLERANCE = 2
# in a mask of this side.
SIDE = 32
# A factor lies outside the masks if less than this share of it is drawn to them beyond chance.
MOST_ATTRACTION = 0.35
# That takes this many images with the factor and a mask,
FEWEST_MASKED = 20
# and masks that leave this share of the image outside.
LEAST_OUTSIDE = 0.3


class NuisanceTests:
    """Tests the candidates of one outcome. `sides` and `groups` are of the cohort's test images."""

    def __init__(self, cohort: Cohort, masks: Masks, sides: Integers, groups: Integers) -> None:
        self._cohort, self._masks, self._known = cohort, masks, np.flatnonzero(sides >= 0)
        self._positive, self._groups = sides[self._known] == 1, groups[self._known]

    def kind(self, candidate: Candidate) -> str | None:
        """Returns the kind of nuisance that the factor is shown to be, if any."""
        if not candidate.is_confirmed:
            return None
        estimates, is_correlated = candidate.estimates, is_label_correlated(candidate.estimates)
        # A factor that goes little with the label has to be more discrete to count.
        is_far_apart = estimates["separation"].interval()[0] > FAR_APART
        stands_apart = is_discrete(estimates) if is_correlated else is_far_apart
        if stands_apart and self._is_in_border(candidate):
            return ACQUISITION
        if is_correlated and self._is_outside_masks(candidate):
            return BACKGROUND
        return SOURCE if is_a_source(estimates) else None

    def likeness_to_looks(self, candidate: Candidate) -> float:
        """The correlation of the members with the looks that the acquisition check judges."""
        if self._positive.all() or not (self._positive.any() and len(self._cohort.images)):
            return 0
        # Both go with the label, which alone makes them no more alike.
        members = self._centred(candidate.members[self._known].astype(float))
        return max(abs(float(members @ self._centred(looks.chances))) for looks in self._looks)

    @cached_property
    def _looks(self) -> list[Looks]:
        return looks_in(self._cohort.appearance[self._known], self._positive, self._groups)

    def _is_in_border(self, candidate: Candidate) -> bool:
        # Where hardly any image contradicts the label, the border may show the disease itself.
        if candidate.estimates["difference"].reason or not len(self._cohort.images):
            return False
        appearance = self._cohort.appearance[self._known]
        members = candidate.members[self._known].astype(float)
        return border_separation(appearance, members, self._positive, self._groups) >= IN_BORDER

    def _is_outside_masks(self, candidate: Candidate) -> bool:
        if not len(self._masks) or not is_local(candidate):
            return False
        present = np.flatnonzero(candidate.present)
        rows = self._cohort.test_rows[present]
        drawn = self._masks(torch.zeros(len(rows), 1, SIDE, SIDE), rows)
        widened = max_pool2d(drawn, 2 * TOLERANCE + 1, 1, TOLERANCE)[:, 0].numpy() > 0
        masked = np.flatnonzero(widened.any(axis=(1, 2)))
        if len(masked) < FEWEST_MASKED or (outside := 1 - widened[masked].mean()) < LEAST_OUTSIDE:
            return False
        down, right = (SIDE * candidate.places.centres[present[masked]]).astype(int).T
        return 1 - (~widened[masked, down, right]).mean() / outside < MOST_ATTRACTION

    def _centred(self, values: Floats) -> Floats:
        """Centres within each side, and normalises, so that products are correlations."""
        means = np.bincount(self._positive, values) / np.bincount(self._positive)
        centred = values - means[self._positive.astype(int)]
        return centred / (np.linalg.norm(centred) + 1e-9)
