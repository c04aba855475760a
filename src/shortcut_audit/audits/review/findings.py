"""Each check's worst estimate with its verdict, and why, in plain words."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shortcut_audit.audits.review.intervals import TOO_FEW
from shortcut_audit.audits.review.reliance import NEGLIGIBLE
from shortcut_audit.audits.review.scores import REAL
from shortcut_audit.audits.review.verdicts import Allowed
from shortcut_audit.core.predictions import marked_name
from shortcut_audit.core.summaries import Row
from shortcut_audit.study.review import Limits

COLUMNS = {
    **dict.fromkeys(["check", "model", "shift", "subject"], "str"),
    **dict.fromkeys(["value", "low", "high", "limit"], "float64"),
    **dict.fromkeys(["verdict", "reason"], "str"),
    "more_cases": "Int64",
    **dict.fromkeys(["basis", "level", "reference", "class_name", "test"], "str"),
}
CONFOUNDED = "It is estimated from real images, and is open to confounding by case mix."
# A model that gives one answer to nearly all images cannot be moved, and would pass.
LEAST_RATE = 0.05
ONE_ANSWER = (
    "But it gives nearly all images the same answer at this threshold, so nothing could show. "
    "Check its `threshold`."
)
UNSETTLED = "More images would not settle it, since the edit also moves them towards a class."
EDITED = "in review.images, and in the test set if that has too few,"
MARKED = marked_name("")


def findings_table(rows: list[Row]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=list(COLUMNS)).astype(COLUMNS)


@dataclass(frozen=True)
class Judge:
    """Of one model."""

    summary: pd.DataFrame
    limits: Limits

    def findings(self) -> Iterator[Row]:
        rows, limits = self.summary, self.limits
        overall = rows[rows["attribute"].isna() & (rows["metric"] == "auc")]
        yield _finding("auc", None, overall, limits.auc, Allowed(limits.auc), _auc)
        # What would settle a comparison is counted in test images, of which it uses a part.
        rows = rows.assign(n=rows["n"].where(rows["test"].notna(), overall["n"].iloc[0]))
        for name in rows["attribute"].dropna().unique():
            yield self._reliance(name, rows[rows["attribute"] == name])
        gaps = rows[rows["metric"].str.endswith("_gap")]
        for name, own in gaps[gaps["other_attribute"].isna()].groupby("attribute", sort=False):
            yield self._at_threshold("subgroup", name, own, _subgroup)
        if len(pairs := gaps[gaps["other_attribute"].notna()]):
            yield self._at_threshold("subgroup", "pairs of attributes", pairs, _subgroup)
        marked = rows["test"].str.startswith(MARKED)
        for test, own in rows[marked & (rows["metric"] == "rate_change")].groupby("test"):
            yield self._at_threshold("marker", test.removeprefix(MARKED), own, _marker)
        if len(losses := rows[~marked & (rows["metric"] == "auc_change")]):
            limit = limits.perturbation
            yield _finding("perturbation", "image quality", losses, limit, Allowed(-limit), _loss)

    def _reliance(self, name: str, rows: pd.DataFrame) -> Row:
        compared = rows[rows["metric"] == "reliance"]
        found = self._at_threshold("reliance", name, compared, _reliance)
        made = compared.dropna(subset="low")[["reference", "level"]].to_numpy().ravel()
        levels = self.summary.query("attribute == @name and metric == 'auc'")
        sizes = levels[levels["other_attribute"].isna()].set_index("level")["n"]
        left_out = sizes.drop(made, errors="ignore")
        if found["verdict"] == "pass" and left_out.sum() >= NEGLIGIBLE * sizes.sum():
            found["verdict"] = "inconclusive"
            found["reason"] += (
                f" But {left_out.sum() / sizes.sum():.0%} of the images are at levels that could "
                f"not be compared, such as {left_out.idxmax()}."
            )
        observed = Allowed(-found["limit"], found["limit"]).judged(
            rows.query("metric == 'observed_reliance'")
        )
        if found["verdict"] != "fail" and (observed["verdict"] == "fail").any():
            found["reason"] += (
                f" Real images of one class differ by {observed['value'].iloc[0]:+.2f}, through "
                "case mix or something that the edit missed."
            )
        return found

    def _at_threshold(
        self, check: str, subject: str, rows: pd.DataFrame, words: Callable[[pd.Series], str]
    ) -> Row:
        limit = getattr(self.limits, check)
        allowed = Allowed(-limit) if check == "subgroup" else Allowed(-limit, limit)
        found = _finding(check, subject, rows, limit, allowed, words)
        overall = self.summary[self.summary["attribute"].isna()]
        rates = overall.groupby("metric")["value"]
        least = np.fmin(rates.min()["specificity"], rates.max()["sensitivity"])
        if found["verdict"] == "pass" and least < LEAST_RATE:
            return found | {"verdict": "inconclusive", "reason": f"{found['reason']} {ONE_ANSWER}"}
        return found


def forecast_findings(stress: pd.DataFrame, limit: float) -> Iterator[Row]:
    """Of the first generator, and of the mean over a model's seeds."""
    rows = stress.query("test == 'counterfactual' and metric == 'auc_change'")
    rows = rows[rows["generator"] == rows["generator"].iloc[0]]
    for (model, shift), own in rows.groupby(["model", "shift"], sort=False):
        own = own[own["seed"].isna()] if len(own) > 1 else own
        found = _finding("forecast", shift, own, limit, Allowed(-limit), _forecast)
        if pd.notna(doubt := own["unreliable"].iloc[0]):
            reason = f"The forecast is unreliable, because {doubt}."
            found |= {"verdict": "inconclusive", "reason": reason, "more_cases": None}
        yield found | {"model": model, "shift": shift}


def _finding(
    check: str,
    subject: str | None,
    rows: pd.DataFrame,
    limit: float,
    allowed: Allowed,
    words: Callable[[pd.Series], str],
) -> Row:
    keys = {"check": check, "subject": subject, "limit": limit}
    usable, gaps = rows[rows["low"].notna()], rows.loc[rows["low"].isna(), "reason"]
    if usable.empty:
        why = gaps.iloc[0] if len(gaps) else "it has one value"
        return keys | {"verdict": "inconclusive", "reason": f"It could not be measured: {why}."}
    judged = allowed.judged(usable)
    worst, sentences = judged.iloc[0].to_dict(), [words(judged.iloc[0])]
    if worst["verdict"] == "inconclusive":
        # One comparison is enough to fail, and all are needed to pass.
        needed = judged.loc[judged["verdict"] == "inconclusive", "more_cases"]
        failing = judged.loc[judged["excess"] > 0, "more_cases"].dropna()
        more = worst["more_cases"] = failing.min() if len(failing) else needed.max(skipna=False)
        where = EDITED if check in ("marker", "perturbation") else "of the same mix"
        settled = f"About {more:,.0f} more images {where} would settle it."
        sentences.append(settled if pd.notna(more) else UNSETTLED)
    for why, count in gaps.value_counts().items():
        sentences.append(f"{count:,} of {len(rows):,} comparisons were not made: {why}.")
        # A few rare cases may stay open. A comparison that no data of this kind can make may not.
        if why != TOO_FEW and worst["verdict"] == "pass":
            worst["verdict"] = "inconclusive"
    if "basis" in usable and (usable["basis"] == REAL).any():
        sentences.append(CONFOUNDED if worst["basis"] == REAL else f"In part, {CONFOUNDED.lower()}")
    return worst | keys | {"reason": " ".join(sentences)}


def _points(value: float) -> str:
    points = round(100 * abs(value))
    if not points:
        return "no more often"
    return f"{points} point{'s' * (points > 1)} {'more' if value > 0 else 'less'} often"


def _auc(row: pd.Series) -> str:
    turned = " It ranks them the wrong way round: check the order of the classes, and its `head`."
    told = f"Its AUC on all {row['n']:,} test images is {row['value']:.2f}."
    return told + turned if row["high"] < 0.5 else told


def _reliance(row: pd.Series) -> str:
    levels = f"{row['attribute']} {row['level']} than with {row['reference']}"
    how = "For images of the same class" if row["basis"] == REAL else "For the same image, redrawn"
    return f"{how}, it says “{row['class_name']}” {_points(row['value'])} with {levels}."


def _subgroup(row: pd.Series) -> str:
    members = f"{row['attribute']} {row['level']}"
    if pd.notna(row["other_attribute"]):
        members += f" and {row['other_attribute']} {row['other_level']}"
    what = f"“{row['class_name']}”"
    what = f"finds {what}" if row["metric"] == "sensitivity_gap" else f"rightly rules out {what}"
    return f"With {members}, it {what} {_points(row['value'])} than for everyone else."


def _marker(row: pd.Series) -> str:
    name = row["test"].removeprefix(MARKED)
    return f"With the marker {name} added, it says “{row['class_name']}” {_points(row['value'])}."


def _loss(row: pd.Series) -> str:
    return f"Its AUC changes by {row['value']:+.2f} under {row['test']}, the worst of the edits."


def _forecast(row: pd.Series) -> str:
    return (
        f"With its test images redrawn as the target, its AUC changes by {row['value']:+.2f}. "
        "This is a forecast, and not external validation."
    )
