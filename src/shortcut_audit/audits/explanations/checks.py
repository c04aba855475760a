"""Decides from the intervals whether a subject's explanations are meaningful, and says so."""

import logging
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.explanations.audit import ExplanationsAudit
from shortcut_audit.audits.explanations.cases import case_table
from shortcut_audit.audits.explanations.results import Results, SubjectResults
from shortcut_audit.audits.protocol import Checks
from shortcut_audit.core.checks import Check
from shortcut_audit.core.errors import problems_in
from shortcut_audit.core.findings import EDITED, Finding, Unexamined, Verdict
from shortcut_audit.core.results import AuditResult
from shortcut_audit.core.wording import PERCENT, estimate, number
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.edits.config import Rates
from shortcut_audit.edits.decals import decal_of
from shortcut_audit.edits.injection import require_reachable

if TYPE_CHECKING:
    from shortcut_audit.models.torch_classifier import TorchClassifier

Outcome = Literal[
    "too_few", "unmoved", "marker", "meaningful", "leaked", "adversarial", "inconclusive"
]
# A bootstrap over fewer groups gives intervals that are too narrow to decide on.
FEWEST_GROUPS_FOR_VERDICT = 10
# Each outcome is a claim about most explanations.
MAJORITY = 0.5
# A change is concentrated on the marker if its share there is this many times the marker's area.
CONCENTRATED = 5
# More cases than this take hours in each run, which few users intend.
MANY_CASES = 10_000
OPENINGS: dict[Outcome, str] = {
    "too_few": f"cannot be judged: they come from fewer than {FEWEST_GROUPS_FOR_VERDICT} "
    "independent cases",
    "unmoved": "mostly fail to change its decision, so they explain little",
    "marker": "add or remove the planted marker: the model has learned that shortcut",
    "meaningful": "are meaningful: most explanations that change its decision show the target "
    "class to independent networks too",
    "leaked": "convince the oracles, but not clearly better than an untrained model's, so they may "
    "show what the diffusion model or the guide knows",
    "adversarial": "are adversarial: they change its decision by something that independent "
    "networks do not take for the target class, be it noise or a shortcut of its own",
    "inconclusive": "are neither clearly meaningful nor clearly adversarial",
}
# Adversarial explanations do not explain the model. An outcome that is not listed leaves open
# whether they do, so the check is inconclusive.
CHECK_VERDICTS: dict[Outcome, Verdict] = {
    "marker": "pass",
    "meaningful": "pass",
    "unmoved": "fail",
    "adversarial": "fail",
}
EXPLANATIONS = Check("explanations", "Explanations of “{}”", role="evidence")

log = logging.getLogger(__name__)


def explanation_finding(subject: SubjectResults) -> Finding:
    outcome, reason = _statement(subject)
    finding = EXPLANATIONS.finding(
        CHECK_VERDICTS.get(outcome, "inconclusive"), reason, subject.name
    )
    return finding.about(model=subject.key.model, basis=EDITED, test=outcome)


def _statement(subject: SubjectResults) -> tuple[Outcome, str]:
    estimates, control = subject.estimates(subject.main_run), subject.estimates(subject.untrained)
    recall = subject.estimates(None).loc["oracle_recall"]
    explained = subject.rows(subject.results.explanations, subject.main_run).query(
        "not already_target"
    )
    cases = subject.results.cases
    groups = cases.loc[cases["case"].isin(explained["case"]), "group_id"].nunique()
    if explained.empty:
        text = f"“{subject.name}” already predicts every image's target, so nothing is explained."
        return "too_few", text
    outcome = _outcome(estimates, recall, groups, subject.key.inject_p > 0)
    text = f"The explanations of “{subject.name}” {OPENINGS[outcome]}."
    text += (
        f" The model predicts the target class for {estimate(estimates.loc['ta'], PERCENT)} of "
        f"them. The oracles predict it for {estimate(estimates.loc['ota'], PERCENT)}, against "
        f"{estimate(control.loc['ota'], PERCENT)} of an untrained model's explanations."
    )
    if "marker_share" in estimates.index:
        text += (
            f" The marker's region, {number(estimates.at['marker_area', 'value'], '.1%')} of the "
            f"image, takes {estimate(estimates.loc['marker_share'], '.1%')} of the change."
        )
    return outcome, text


def _outcome(run: pd.DataFrame, oracle_recall: pd.Series, groups: int, marked: bool) -> Outcome:
    """Judges a guided `run` from its estimates by metric.

    `marked` says whether the subject was trained with a marker.
    """
    if groups < FEWEST_GROUPS_FOR_VERDICT:
        return "too_few"
    if run.at["ta", "high"] < MAJORITY:
        return "unmoved"
    if marked and (
        run.at["marker_share", "low"] > CONCENTRATED * run.at["marker_area", "value"]
        and run.at["marker_share_gain", "low"] > run.at["marker_area", "value"]
    ):
        return "marker"
    if run.at["confirmed", "low"] > MAJORITY:
        return "meaningful" if run.at["ota_gain", "low"] > 0 else "leaked"
    # Oracles that miss the target class in real images too say nothing against an explanation.
    if run.at["confirmed", "high"] < MAJORITY < oracle_recall["low"]:
        return "adversarial"
    return "inconclusive"


def evaluate(audit: ExplanationsAudit, cohort: Cohort, results: Results) -> AuditResult:
    advice = "Supply the model in a form that has a gradient."
    unexamined = (
        Unexamined(f"Explanations: {model.without_gradient} gives no gradient.", advice, model.name)
        for model in audit.study.external
        if model.without_gradient and model.form != "table"
    )
    subjects = (SubjectResults(results, audit.plan, key) for key in audit.plan.subjects)
    return AuditResult.of(map(explanation_finding, subjects), unexamined)


def problems(audit: ExplanationsAudit, cohort: Cohort) -> list[str]:
    settings, messages = audit.settings, list[str]()
    with problems_in(messages):
        cases = case_table(cohort.samples, settings).query("draw == 0")
        if cases["group_id"].nunique() < FEWEST_GROUPS_FOR_VERDICT:
            log.warning("Too few images are explained for a verdict. Raise explanations.images.")
        if len(cases) > MANY_CASES:
            log.warning("Each run explains %d cases. Narrow explanations.pairs.", len(cases))
    with problems_in(messages):
        rates = [Rates(rate, 0) for rate in settings.inject_p]
        require_reachable(cohort.samples, rates, audit.study.shortcut.marked_class)
    if audit.marker:
        with problems_in(messages):
            decal_of(audit.marker, audit.study.dataset.image_size)
    return messages


def try_model(
    audit: ExplanationsAudit, name: str, classifier: "TorchClassifier", images: NDArray[np.uint8]
) -> None:
    """Raises unless a subject has a gradient, and weights that its control can shuffle."""
    from shortcut_audit.audits.explanations.explaining import GuidingClassifier, ResizedView
    from shortcut_audit.data.conditions import Condition

    if name in audit.subjects:
        condition = Condition(images, np.arange(2))
        GuidingClassifier(classifier, ResizedView(condition, condition)).require_gradient(name)
        classifier.untrained(0)


CHECKS = Checks(Results, evaluate, problems, try_model)
