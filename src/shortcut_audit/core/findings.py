"""Findings, their table, and the one verdict that they give a model."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from typing import Literal, get_args

import pandas as pd

from shortcut_audit.core.estimates import Estimate
from shortcut_audit.core.measures import harms
from shortcut_audit.core.summaries import Row, typed_table

Verdict = Literal["fail", "inconclusive", "pass"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
# What a check judges: the test data, the model, an edit or explanation that other findings rest
# on, or something that is not the audited model. The first two decide a model's verdict.
Role = Literal["data", "model", "evidence", "description"]
ROLES: tuple[Role, ...] = get_args(Role)
DECIDING = ROLES[:2]
# The two kinds of `basis`: what was observed, and what followed from an intervention.
REAL = "real images"
EDITED = "edited images"
COLUMNS = {
    **dict.fromkeys(["check", "model", "shift", "subject"], "str"),
    **dict.fromkeys(["value", "low", "high", "limit"], "float64"),
    **dict.fromkeys(["verdict", "reason"], "str"),
    "more_cases": "Int64",
    **dict.fromkeys(["basis", "level", "reference", "class_name", "test"], "str"),
    **dict.fromkeys(["task", "role", "cause", "title", "advice", "metric"], "str"),
    **dict.fromkeys(["threshold", "least", "most", "ruled_out"], "float64"),
    **dict.fromkeys(["attribute", "other_attribute", "other_level", "repair"], "str"),
}


@dataclass(frozen=True)
class Finding:
    check: str
    role: Role
    verdict: Verdict
    title: str
    reason: str
    subject: str | None = None
    advice: str | None = None
    # Findings that share a cause are one problem. The default is the subject, or else the check.
    cause: str | None = None
    # The finding's other columns: the keys and numbers of the comparison that decided.
    details: Row = field(default_factory=dict)
    # Whether that comparison differs from zero beyond doubt.
    is_clear: bool = False
    # The comparisons that stayed unsettled without blocking a pass.
    waived: tuple[Estimate, ...] = ()

    def noting(self, sentence: str) -> "Finding":
        return replace(self, reason=f"{self.reason} {sentence}")

    def about(self, **details: object) -> "Finding":
        return replace(self, details=self.details | details)

    def to_row(self) -> Row:
        fields = {name: value for name, value in vars(self).items() if name in COLUMNS}
        return self.details | fields | {"cause": self.cause or self.subject or self.check}


@dataclass(frozen=True)
class Unexamined:
    """A question that the audit left open, and the way to answer it."""

    what: str
    how: str
    # Without a model the question holds for every model, and without a task for every task.
    model: str | None = None
    task: str | None = None


def findings_table(findings: Iterable[Finding]) -> pd.DataFrame:
    return typed_table([finding.to_row() for finding in findings], COLUMNS)


def unexamined_table(questions: Iterable[Unexamined]) -> pd.DataFrame:
    rows = list(map(asdict, questions))
    return pd.DataFrame(rows, columns=["model", "task", "what", "how"]).astype("str")


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """The worst of the verdicts. Without any verdict, the result is inconclusive."""
    return min(verdicts, key=VERDICTS.index, default="inconclusive")


def deciding(findings: pd.DataFrame) -> pd.DataFrame:
    return findings[findings["role"].isin(DECIDING)]


def ranked(findings: pd.DataFrame) -> pd.DataFrame:
    """Sorts each model's findings: deciding ones first, then by verdict, and by their cause's harm.

    Otherwise the order is kept, so audits give their findings in order of importance.
    """
    findings = findings.reset_index(drop=True)
    order = pd.DataFrame(
        {
            "model": pd.factorize(findings["model"])[0],
            "role": findings["role"].map(ROLES.index).clip(lower=len(DECIDING) - 1),
            "verdict": findings["verdict"].map(VERDICTS.index),
        }
    )
    causes = order.groupby([*order, findings["cause"]], sort=False).ngroup()
    order = order.assign(harm=-harms(findings).groupby(causes).transform("max"), cause=causes)
    return findings.loc[order.sort_values(list(order), kind="stable").index].reset_index(drop=True)
