"""The verdict on a subject's explanations, in plain words."""

import logging
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from shortcut_audit.audits.explanations.audit import ExplanationsAudit
from shortcut_audit.audits.explanations.cases import choose_cases
from shortcut_audit.audits.explanations.results import Results, View
from shortcut_audit.audits.explanations.verdict import FEWEST_GROUPS_FOR_VERDICT, Verdict, verdict
from shortcut_audit.audits.protocol import Checks
from shortcut_audit.core import findings
from shortcut_audit.core.checks import Check
from shortcut_audit.core.errors import problems_in
from shortcut_audit.core.findings import Finding, Unexamined
from shortcut_audit.core.results import AuditResult
from shortcut_audit.core.wording import PERCENT, estimate, number
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.edits.config import Rates
from shortcut_audit.edits.decals import decal_of
from shortcut_audit.edits.injection import require_reachable

OPENINGS: dict[Verdict, str] = {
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

# Adversarial explanations do not explain the model. A verdict that is not listed leaves open
# whether they do, so the check is inconclusive.
CHECK_VERDICTS: dict[Verdict, findings.Verdict] = {
    "marker": "pass",
    "meaningful": "pass",
    "unmoved": "fail",
    "adversarial": "fail",
}
EXPLANATIONS = Check("explanations", "Explanations of “{}”", role="evidence")
if TYPE_CHECKING:
    from shortcut_audit.models.classifier import TorchClassifier

MANY_CASES = 10_000

log = logging.getLogger(__name__)


def explanation_finding(view: View) -> Finding:
    outcome, reason = _statement(view)
    finding = EXPLANATIONS.finding(CHECK_VERDICTS.get(outcome, "inconclusive"), reason, view.name)
    return finding.about(model=view.subject.model, basis=findings.EDITED, test=outcome)


def _statement(view: View) -> tuple[Verdict, str]:
    estimates, control = view.estimates(view.runs[0]), view.estimates(view.untrained)
    recall = view.estimates(None).loc["oracle_recall"]
    explained = view.rows("explanations", view.runs[0]).query("not already_target")
    cases = view.results.tables["cases"]
    groups = cases.loc[cases["case"].isin(explained["case"]), "group_id"].nunique()
    if explained.empty:
        text = f"“{view.name}” already predicts every image's target, so nothing is explained."
        return "too_few", text
    outcome = verdict(estimates, recall, groups, view.subject.inject_p > 0)
    text = f"The explanations of “{view.name}” {OPENINGS[outcome]}."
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


def evaluate(audit: ExplanationsAudit, cohort: Cohort, results: Results) -> AuditResult:
    advice = "Supply the model in a form that has a gradient."
    unexamined = (
        Unexamined(f"Explanations: {model.without_gradient} gives no gradient.", advice, model.name)
        for model in audit.study.external
        if model.without_gradient and model.form != "table"
    )
    return AuditResult.of(map(explanation_finding, results.views(audit.plan)), unexamined)


def problems(audit: ExplanationsAudit, cohort: Cohort) -> list[str]:
    settings, messages = audit.settings, list[str]()
    with problems_in(messages):
        cases = choose_cases(cohort.samples, settings.pairs, settings.images, 1, settings.split)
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
    """A subject needs a gradient, and weights that its control can shuffle."""
    from shortcut_audit.audits.explanations.diffusion.explaining import Steering, View
    from shortcut_audit.data.conditions import Condition

    if name in audit.subjects:
        condition = Condition(images, np.arange(2))
        Steering(classifier, View(condition, condition)).require_gradient(name)
        classifier.untrained(0)


CHECKS = Checks(Results, evaluate, problems, try_model)
