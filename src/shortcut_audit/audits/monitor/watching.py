"""Gives each period its alarm, and its rates as they are estimated or measured."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial

import numpy as np
import pandas as pd

from shortcut_audit.audits.alignment.changes import Changes
from shortcut_audit.audits.alignment.estimation import FEWEST_IN_TARGET, obstacle_to
from shortcut_audit.audits.alignment.problem import BinaryProblem, DomainShift, SurvivalFunctions
from shortcut_audit.audits.alignment.results import ESTIMATE, REFERENCE
from shortcut_audit.audits.alignment.results import Results as Estimates
from shortcut_audit.audits.alignment.worklist import LABELLED_SHARE
from shortcut_audit.audits.monitor.alarms import Alarm, Scan
from shortcut_audit.audits.monitor.config import Plan
from shortcut_audit.audits.monitor.history import History
from shortcut_audit.audits.monitor.periods import period_name
from shortcut_audit.audits.monitor.results import PERIOD_COLUMNS, Results
from shortcut_audit.audits.monitor.scored import Scored
from shortcut_audit.audits.monitor.signals import (
    APPEARANCE,
    SCORES,
    Signal,
    input_signals,
    score_signals,
)
from shortcut_audit.audits.outcomes import of_outcome
from shortcut_audit.core.bootstrap import DRAWS
from shortcut_audit.core.metrics import Integers, Mask
from shortcut_audit.core.summaries import Row, typed_table
from shortcut_audit.core.tasks import Task
from shortcut_audit.core.wording import where
from shortcut_audit.data.metadata.cells import natural

# The attributes, the files and the pixels share this part of the chance of a false alarm.
INPUTS_SHARE = 0.3
# The ranges of a time line need fewer resamples than a verdict.
PERIOD_DRAWS = 200
# This many of its latest images tell what kind of change an alarm is about.
IMAGES_FOR_A_CAUSE = 5000
# The verdict joins the latest labelled periods until they have this many images of each class.
ENOUGH_CASES = 300
# Labels are outdated by a change since their period, which is found by chance this often.
STALE_CHANCE = 0.02
CHANGES = ["sensitivity_change", "specificity_change"]
# An alarm names this many of its signals.
MOST_NAMED = 3
PREVALENCE = "prevalence"
EITHER = "prevalence or appearance"


def watched(reference: Scored, stream: Scored, tasks: Sequence[Task], plan: Plan) -> Results:
    history = History(reference, stream, tasks, plan)
    names = sorted(history.sites[history.periods > 0].unique(), key=natural)
    sites = [Site(history, name) for name in names]
    periods = typed_table([row for site in sites for row in site.rows], PERIOD_COLUMNS)
    worklists = [
        own.worklist.drop(columns="shift").assign(period=period, site=site.name)
        for site in sites
        for period, own in site.estimates.items()
    ]
    worklist = history.named(pd.concat(worklists).astype({"site": "str"}))
    current = Estimates.joined(part for site in sites for part in site.current())
    return Results(history.named(periods), worklist, current)


class Site:
    """One site's periods, against its own part of the reference if that is large enough."""

    def __init__(self, history: History, name: str) -> None:
        self._history, self.name = history, name or None
        is_here, is_reference = (history.sites == name).to_numpy(), history.periods == 0
        is_own = len(np.unique(history.patients[is_here & is_reference])) >= FEWEST_IN_TARGET
        self._is_known = (is_here & is_reference).any()
        self._rows = np.flatnonzero(is_here if is_own else is_here | is_reference)
        self._periods, self._has_own_reference = history.periods[self._rows], is_own
        self._references = history.references(is_here & is_reference)
        everything = np.flatnonzero(is_reference)
        if any(map(obstacle_to, history.estimator.problems(self._shifts(everything)))):
            self._references = history.references(is_reference)

    @cached_property
    def estimates(self) -> dict[int, Estimates]:
        periods = np.unique(self._periods)[1:].tolist()
        return {period: self._estimated([period], PERIOD_DRAWS) for period in periods}

    @cached_property
    def rows(self) -> list[Row]:
        history, rows, inputs = self._history, list[Row](), self._input_signals
        of_inputs = self._alarms(inputs, INPUTS_SHARE) if inputs else {}
        share = (1 - INPUTS_SHARE * bool(inputs)) / len(self._score_signals)
        for number, (problem, signals) in enumerate(self._score_signals):
            keys = problem.keys | {"model": history.plan.model, "site": self.name}
            for period, alarm in self._alarms(signals, share).items():
                flagged = signals[0].values[self._periods == period]
                row = keys | {"period": period, "images": len(flagged), "flagged": flagged.mean()}
                row |= _rates(self.estimates[period], problem)
                alarms = [own for own in (alarm, of_inputs.get(period)) if own]
                rows.append(row | self._alarm_columns(alarms, period, number))
        return rows

    def current(self) -> Iterator[Estimates]:
        """Yields, for each class, what its verdict rests on."""
        site = f"{self._history.plan.settings.site} {self.name}" if self.name else "the site"
        estimated = cache(partial(self._estimated, draws=DRAWS))
        for problem, signals in self._score_signals:
            for periods in self._evidence(problem, [*signals, *self._input_signals]):
                ends = (period_name(self._history.names[periods[n] - 1]) for n in (0, -1))
                found = estimated(periods, shift=f"{site} in {' to '.join(dict.fromkeys(ends))}")
                found = found.about(_of_class(found.changes, problem).iloc[0])
                # Earlier labels must not drown a loss that the later ones show.
                rows = where(found.summary, method=ESTIMATE)
                if (rows["metric"].isin(CHANGES) & (rows["high"] < 0)).any():
                    break
            yield found

    def _evidence(self, problem: BinaryProblem, signals: list[Signal]) -> Iterator[tuple[int, ...]]:
        """Yields the last period, and then ever more labelled ones, back to the last change."""
        *_, last = periods = list(self.estimates)
        yield (last,)
        labels, joined = problem.target.labels, tuple[int, ...]()
        for period in reversed(periods):
            is_whole = (labels[self._periods == period] >= 0).mean() >= LABELLED_SHARE
            is_listed = _rates(self.estimates[period], problem)["is_measured"]
            if not (is_whole or (is_listed and not joined)):
                continue
            if period < last and self._has_changed_since(period, signals):
                return
            yield (joined := (period, *joined))
            given = labels[np.isin(self._periods, joined) & (labels >= 0)] == problem.label
            if not is_whole or min(given.sum(), (~given).sum()) >= ENOUGH_CASES:
                return

    def _has_changed_since(self, period: int, signals: Sequence[Signal]) -> bool:
        """Takes the period for the reference, and asks whether the last one has an alarm."""
        chances = np.full(self._periods.max() - period + 1, STALE_CHANCE)
        *_, (_, alarm) = self._scan(signals, period).alarms(chances)
        return alarm is not None

    @cached_property
    def _score_signals(self) -> list[tuple[BinaryProblem, list[Signal]]]:
        problems = self._history.estimator.problems(self._shifts(self._rows))
        return [
            (own, score_signals(own.target_scores, own.threshold, self._periods == 0))
            for own in problems
        ]

    @cached_property
    def _input_signals(self) -> list[Signal]:
        """A site that the reference lacks is new. One that is small there has no usual inputs."""
        history = self._history
        inputs, site = history.images.inputs.iloc[self._rows], history.plan.settings.site
        if self._has_own_reference:
            inputs = inputs.drop(columns=site or [])
        else:
            inputs = inputs[[] if self._is_known else [site]]
        return list(input_signals(inputs, history.patients[self._rows], self._periods == 0))

    def _alarms(self, signals: Sequence[Signal], share: float) -> dict[int, Alarm | None]:
        return dict(self._scan(signals).alarms(share * self._history.chances))

    def _scan(self, signals: Sequence[Signal], start: int = 0) -> Scan:
        """Scans the periods from `start` on, which serves as their reference."""
        history, rows = self._history, np.flatnonzero(self._periods >= start)
        later = [replace(own, values=own.values[rows]) for own in signals] if start else signals
        patients = pd.factorize(history.patients[self._rows[rows]])[0]
        periods = self._periods[rows] - start
        return Scan(later, periods, patients, history.plan.settings.least_change)

    def _alarm_columns(self, alarms: Sequence[Alarm], period: int, problem: int) -> Row:
        if not alarms:
            return {"alarm": False}
        causes, sentences = list[str](), list[str]()
        for alarm in alarms:
            changed = (alarm.since <= self._periods) & (self._periods <= period)
            signals = alarm.signals
            if signals[0].cause == SCORES:
                causes.append(self._kind_of_change(changed, problem))
                signals = signals[:1]
            causes += (own.cause for own in signals if own.cause != SCORES)
            sentences += (own.describe(self._periods == 0, changed) for own in signals[:MOST_NAMED])
        columns = {"cause": ", ".join(dict.fromkeys(causes)), "reason": " ".join(sentences)}
        return columns | {"alarm": True, "since": max(own.since for own in alarms)}

    def _kind_of_change(self, changed: Mask, number: int) -> str:
        rows = np.flatnonzero(changed)
        latest = rows[np.argsort(self._periods[rows], kind="stable")[-IMAGES_FOR_A_CAUSE:]]
        estimator = replace(self._history.estimator, draws=PERIOD_DRAWS)
        problem = list(estimator.problems(self._shifts(self._rows[latest])))[number]
        states = {} if obstacle_to(problem) else Changes(SurvivalFunctions(problem)).states
        if states.get("appearance") == "changed":
            return APPEARANCE
        return PREVALENCE if states.get("patients") == "changed" else EITHER

    def _estimated(self, periods: Sequence[int], draws: int, **keys: str) -> Estimates:
        history = self._history
        sites = history.sites[history.periods == periods[-1]].nunique()
        estimator = replace(history.estimator, sites=sites, draws=draws, is_brief=not keys)
        shifts = self._shifts(self._rows[np.isin(self._periods, periods)])
        return estimator.estimate(shifts, model=history.plan.model, **keys)

    def _shifts(self, rows: Integers) -> list[DomainShift]:
        pairs = enumerate(zip(self._history.tasks, self._references, strict=True))
        return [
            DomainShift(task, reference, self._history.domain(rows, number), is_same_site=True)
            for number, (task, reference) in pairs
        ]


def _of_class(table: pd.DataFrame, problem: BinaryProblem) -> pd.DataFrame:
    return of_outcome(table, pd.Series(problem.keys))


def _rates(estimates: Estimates, problem: BinaryProblem) -> Row:
    summary = _of_class(estimates.summary, problem).set_index("metric")
    rows, before = (where(summary, method=method) for method in (ESTIMATE, REFERENCE))
    ends = {"": rows["value"], "_low": rows["low"], "_high": rows["high"]}
    ends[f"_{REFERENCE}"] = before["value"]
    columns = {
        metric + suffix: value for suffix, own in ends.items() for metric, value in own.items()
    }
    is_measured = _of_class(estimates.changes, problem)["has_labels"].fillna(False).item()
    return columns | {"is_measured": bool(is_measured)}
