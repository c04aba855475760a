"""Joins the reference and the stream, and numbers their periods, patients and sites."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from pandas.api.types import is_integer_dtype
from scipy.stats import ks_2samp

from shortcut_audit.audits.alignment.estimation import Estimator
from shortcut_audit.audits.alignment.problem import Domain
from shortcut_audit.audits.monitor.alarms import chance_at
from shortcut_audit.audits.monitor.config import Plan
from shortcut_audit.audits.monitor.periods import periods_of
from shortcut_audit.audits.monitor.scored import Scored
from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.metrics import Floats, Integers, Mask
from shortcut_audit.core.tasks import Task, with_complement
from shortcut_audit.data.frames import group_numbers
from shortcut_audit.data.levels import BLANK, as_text
from shortcut_audit.data.units import Units

# The reference's labels are no random sample if the unlabelled images score this differently.
SELECTIVE_DISTANCE = 0.1
SELECTIVE_P = 0.001


class History:
    """The reference as period 0, followed by the stream."""

    def __init__(
        self, reference: Scored, stream: Scored, tasks: Sequence[Task], plan: Plan
    ) -> None:
        periods = periods_of(stream.rows["time"], plan.settings.every)
        units = Units.of(stream.rows, periods.codes, tasks[0].classes)
        periods, stream = periods[units.is_first], stream.by_unit(units, tasks)
        reference = reference.by_unit(Units.of(reference.rows, classes=tasks[0].classes), tasks)
        _require_random_labels(reference)
        # An input that the stream lacks altogether was not asked for.
        inputs = reference.inputs[[name for name in reference.inputs if name in stream.inputs]]
        both = replace(reference, inputs=inputs), replace(stream, inputs=stream.inputs[[*inputs]])
        self.plan, self.names, self.images = plan, periods.categories, Scored.joined(both)
        self.periods = np.r_[np.zeros(len(reference), np.intp), periods.codes.astype(np.intp) + 1]
        self.patients = group_numbers(self.images.rows["patient"])
        site = plan.settings.site
        self.sites = pd.Series("", range(len(self.periods)))
        if site:
            self.sites = as_text(self.images.inputs[site]).fillna(BLANK)
        self.estimator = Estimator(plan.settings, plan.requirements, plan.limits, plan.seed)
        self.tasks = tasks
        self.tasks = list(map(self.estimator.decided, tasks, self.references(self.periods == 0)))

    def domain(self, rows: Integers, task: int) -> Domain:
        """Returns these images as the task of this number sees them."""
        images, scores = self.images, self.images.scores[rows]
        scores = with_complement(scores[:, task]) if self.tasks[task].name else scores
        ids = pd.Index(images.rows["sample_id"].iloc[rows])
        return Domain(ids, self.patients[rows], images.labels[rows, task], scores)

    def references(self, members: Mask) -> list[Domain]:
        labels = enumerate(self.images.labels.T)
        return [self.domain(np.flatnonzero(members & (own >= 0)), task) for task, own in labels]

    @cached_property
    def chances(self) -> Floats:
        """The chance of a false alarm that each period has for each of its sites."""
        sites = self.sites.groupby(self.periods).nunique()
        shares = [chance_at(period) / count for period, count in sites.iloc[1:].items()]
        return self.plan.settings.false_alarms * np.r_[0, shares]

    def named(self, table: pd.DataFrame) -> pd.DataFrame:
        """Sorts a table by its periods, and gives those their names."""
        table = table.sort_values("period", kind="stable", ignore_index=True)
        names = pd.Series(self.names, np.arange(len(self.names)) + 1)
        # Whole numbers would turn into floats beside a missing `since`.
        names = names.astype("Int64") if is_integer_dtype(names) else names
        columns = {"period", "since"} & {*table}
        return table.assign(**{own: table[own].map(names) for own in columns})


def _require_random_labels(reference: Scored) -> None:
    for column, is_labelled in enumerate(reference.labels.T >= 0):
        scores = reference.scores[:, column]
        if is_labelled.all():
            continue
        test = ks_2samp(scores[is_labelled], scores[~is_labelled], method="asymp")
        if test.pvalue < SELECTIVE_P and test.statistic > SELECTIVE_DISTANCE:
            raise AuditError(
                "The reference's labelled images score unlike its unlabelled ones, so its rates "
                "are not known. Give a reference that is labelled throughout, or at random."
            )
