"""Whether a shift is to blame for a subset. The check describes the zoo, not the audited model."""

import pandas as pd

from shortcut_audit.audits.oodselect.audit import OODSelectAudit
from shortcut_audit.audits.oodselect.description import class_named
from shortcut_audit.audits.oodselect.results import (
    ALL,
    CLASS_MIX,
    INVERSE,
    ON_SOURCE,
    ON_TARGET,
    SELECTED,
    Results,
    Selection,
    chosen_size,
    is_inverse,
    refusal,
)
from shortcut_audit.audits.oodselect.selection_files import subsets_in_pool
from shortcut_audit.audits.oodselect.solver import subset_sizes
from shortcut_audit.audits.protocol import Checks
from shortcut_audit.core.checks import AcceptanceRange, Check
from shortcut_audit.core.errors import AuditError, listing, problems_in
from shortcut_audit.core.findings import REAL, Finding, Verdict
from shortcut_audit.core.results import AuditResult
from shortcut_audit.core.wording import SIGNED, estimate, number, one, where
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.config.shifts import target_of
from shortcut_audit.data.domains import held_out, require_every_class

OODSELECT = Check("oodselect", "OODSelect on {}", role="description")
# How far the target's r may lie below the source's r.
EXCESS = AcceptanceRange(-0.1)
# A model that gives one class to this share of the pool ignores its input.
CONSTANT_PREDICTION_SHARE = 0.98
# Source accuracies within one point of each other differ mostly by chance.
LEAST_RANGE = 0.01
# At this multiple of its odds in the pool, one class could account for a subset.
SKEWED_ODDS = 3


def selection_finding(selection: Selection, pool_name: str, subject: str | None = None) -> Finding:
    """States the search's result. `pool_name` is what the sentence calls the pool's samples."""
    if message := refusal(selection.summary):
        return OODSELECT.finding("inconclusive", message, subject)
    size, tested = chosen_size(selection.summary), where(selection.summary, models="test")
    r, warning = where(tested, metric="pearson"), reliability_warning(selection.accuracies)
    whole, chosen = one(r, method=ALL), one(r, method=SELECTED, size=size)
    verdict: Verdict = "pass" if chosen["low"] > INVERSE and not warning else "inconclusive"
    claim, notes, details = "it is not shown that better models do worse", [warning], {}
    if chosen["loss"] == "r2":
        verdict, claim = "inconclusive", "the search was for no relation to source accuracy"
    elif is_inverse(tested, size) and not warning:
        excess = one(tested, metric="excess")
        details = dict(excess[["metric", "value", "low", "high"]])
        details |= {"limit": EXCESS.size, "least": EXCESS.least}
        verdict, claim, notes = _attribute_to_shift(tested, size, excess)
        notes += _extent(tested, whole["size"])
    opening = (
        f"On {size:,} selected {pool_name}, {claim}: r is {estimate(chosen, SIGNED)}, against "
        f"{estimate(whole, SIGNED)} on all {whole['size']:,}."
    )
    reason = " ".join(filter(None, [opening, *notes, skew(selection.class_shares, size)]))
    return OODSELECT.finding(verdict, reason, subject, details=details | {"basis": REAL})


def _attribute_to_shift(
    tested: pd.DataFrame, size: int, excess: pd.Series
) -> tuple[Verdict, str, list[str | None]]:
    r = where(tested, metric="pearson")
    bound = INVERSE + min(0, one(r, method=ALL)["value"])
    mixes = where(r, method=CLASS_MIX, size=size)
    if (mixes["value"] <= bound).any():
        note = (
            f"Other samples in the same mix of classes give {estimate(mixes.iloc[0], SIGNED)}, so "
            "the models differ in which class they favour. A search that keeps the class shares "
            "looks beyond that."
        )
        return "inconclusive", "the search finds a class effect", [note]
    if pd.isna(excess["value"]):
        note = f"Such subsets exist without a shift too. No control was run, as {excess['reason']}."
        return "inconclusive", "the line is inverse, for a cause that is not established", [note]
    target_r, source_r = (
        estimate(one(r, method=method), SIGNED) for method in (ON_TARGET, ON_SOURCE)
    )
    note = (
        f"With the same pool size and mix of classes, the search gives {target_r} on the target "
        f"and {source_r} on held-out source samples."
    )
    if (verdict := EXCESS.verdict(excess["low"], excess["high"])) == "fail":
        return verdict, "better models do worse, more than without a shift", [note]
    return verdict, "the line is inverse, but not clearly more than without a shift", [note]


def _extent(tested: pd.DataFrame, pool: int) -> list[str]:
    largest = one(tested, metric="largest_inverse")["value"]
    sentence = (
        f"The largest subset with an r of {number(INVERSE, '.1f')} or less has {largest:,.0f} "
        f"samples, or {largest / pool:.0%} of the pool."
    )
    if where(tested, metric="p_value").empty:
        return [sentence, "No shuffled null was run to confirm the result."]
    return [sentence]


def reliability_warning(accuracies: pd.DataFrame) -> str | None:
    models = where(accuracies, method=ALL)
    constant = (models.get("top_answer_share", pd.Series([0])) >= CONSTANT_PREDICTION_SHARE).mean()
    if constant >= 0.5:
        return (
            f"{constant:.0%} of the models predict one class for nearly every target sample, so r "
            "shows which class that is and little else."
        )
    low, high = models["id_accuracy"].quantile([0.25, 0.75])
    if high - low >= LEAST_RANGE:
        return None
    return (
        f"Half of the models have a source accuracy between {low:.1%} and {high:.1%}, so few "
        "are really better than others, and r says little."
    )


def skew(class_shares: pd.DataFrame, size: int) -> str | None:
    if class_shares.empty:
        return None
    shares = class_shares.pivot(index="class_name", columns="size", values="share")
    selected, overall = shares[size], shares[shares.columns.max()]
    # Odds let a common class stand out too. Only a class that fills half of the subset counts.
    odds = (selected / (1 - selected) / (overall / (1 - overall))).where(selected >= 0.5).fillna(0)
    name = odds.idxmax()
    if odds[name] < SKEWED_ODDS:
        return None
    return (
        f"The subset is {selected[name]:.0%} “{name}”, against {overall[name]:.0%} overall, so the "
        "subset may reflect which class the models favour rather than a shortcut. A search that "
        "keeps the class shares can tell the two apart."
    )


def evaluate(audit: OODSelectAudit, cohort: Cohort, results: Results) -> AuditResult:
    noun, findings = "texts" if audit.study.dataset.is_text else "images", []
    for shift in audit.study.shifts:
        pool_name = f"{noun} of {target_of(shift)}"
        finding = selection_finding(results.shifts[shift.key], pool_name, shift.key)
        findings.append(finding.about(shift=shift.key))
    return AuditResult.of(findings)


def problems(audit: OODSelectAudit, cohort: Cohort) -> list[str]:
    settings, messages, matched_files = audit.settings, list[str](), set[str]()
    families = {member.family_name for member in settings.zoo.members}
    if settings.split_by == "family" and len(families) < 2:
        messages.append(
            "oodselect.split_by is family, but the zoo has one family. Add another architecture, "
            "or give each network its `family`."
        )
    if settings.describe.within is not None:
        with problems_in(messages):
            class_named(cohort.samples, settings.describe.within)
    for shift in audit.study.shifts:
        with problems_in(messages):
            require_every_class(cohort.samples, shift)
        with problems_in(messages):
            pool = held_out(cohort.samples, shift)[1]
            sizes = subset_sizes(settings.sizes, len(pool), f"The shift {shift.key}")
            if settings.describe.size not in (None, *sizes):
                raise AuditError(
                    f"oodselect.describe.size must be one of the `sizes`, which for {shift.key} "
                    f"are {listing(sizes, quote=False)}."
                )
            matched_files.update(subsets_in_pool(settings.subsets, cohort.samples, pool))
    return messages or [
        f"Most samples in {file} are in no shift's target, or belong to groups in the shift's "
        "source. Add the shift that the file was selected for."
        for file in settings.subsets
        if file.stem not in matched_files
    ]


CHECKS = Checks(Results, evaluate, problems)
