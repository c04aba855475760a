"""The verdict on a subject's explanations, in plain words."""

import pandas as pd

from shortcut_audit.audits.explanations.audit import ExplanationsAudit
from shortcut_audit.audits.explanations.results import Results, View
from shortcut_audit.audits.explanations.verdict import FEWEST_GROUPS, Verdict, verdict
from shortcut_audit.core import findings
from shortcut_audit.core.checks import Check
from shortcut_audit.core.findings import Finding, Unexamined
from shortcut_audit.core.results import AuditResult
from shortcut_audit.core.wording import PERCENT, estimate, number

OPENINGS: dict[Verdict, str] = {
    "too_few": f"cannot be judged: they come from fewer than {FEWEST_GROUPS} independent cases",
    "unmoved": "mostly fail to change its decision, so they explain little",
    "marker": "add or remove the planted marker: it has learned that shortcut",
    "meaningful": "are meaningful: most of those that change its decision show the target class "
    "to independent networks too",
    "leaked": "convince the oracles, but not clearly better than an untrained model's, so they may "
    "show what the diffusion model or the guide knows",
    "adversarial": "are adversarial: they change its decision by something that independent "
    "networks do not take for the target class, be it noise or a shortcut of its own",
    "inconclusive": "are neither clearly meaningful nor clearly adversarial",
}

# What they say of the evidence. Adversarial ones do not explain, and the others may not.
SETTLED: dict[Verdict, findings.Verdict] = {
    "marker": "pass",
    "meaningful": "pass",
    "unmoved": "fail",
    "adversarial": "fail",
}
EXPLANATIONS = Check("explanations", "Explanations of {}", role="evidence")


def explanation_finding(view: View) -> Finding:
    found, reason = _statement(view)
    finding = EXPLANATIONS.finding(SETTLED.get(found, "inconclusive"), reason, view.name)
    return finding.about(model=view.subject.model, basis=findings.EDITED, test=found)


def _statement(view: View) -> tuple[Verdict, str]:
    own, control = view.estimates(view.runs[0]), view.estimates(view.untrained)
    recall = view.estimates(None).loc["oracle_recall"]
    made = view.rows("explanations", view.runs[0]).query("not already_target")
    cases = view.results.tables["cases"]
    groups = cases.loc[cases["case"].isin(made["case"]), "group_id"].nunique()
    if made.empty:
        text = f"{view.name} gives every chosen image its target already, so nothing is explained."
        return "too_few", text
    found = verdict(own, recall, groups, view.subject.inject_p > 0)
    text = f"The explanations of {view.name} {OPENINGS[found]}."
    text += (
        f" It gives {estimate(own.loc['ta'], PERCENT)} of them the target class, and the oracles "
        f"{estimate(own.loc['ota'], PERCENT)}, against {estimate(control.loc['ota'], PERCENT)} for "
        "an untrained model's."
    )
    if "marker_share" in own.index:
        text += (
            f" The marker's place, {number(own.at['marker_area', 'value'], '.1%')} of the image, "
            f"takes {estimate(own.loc['marker_share'], '.1%')} of the change."
        )
    return found, text


def evaluate(audit: ExplanationsAudit, samples: pd.DataFrame, results: Results) -> AuditResult:
    how = "Give the model in another form."
    unexamined = (
        Unexamined(f"Explanations: {model.without_gradient} gives no gradient.", how, model.name)
        for model in audit.study.external
        if model.without_gradient and model.form != "table"
    )
    return AuditResult.of(map(explanation_finding, results.views(audit.plan)), unexamined)
