"""What the review needs of the data, its findings, and what it leaves open."""

import logging
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from shortcut_audit.audits.protocol import Checks
from shortcut_audit.audits.review.audit import ReviewAudit
from shortcut_audit.audits.review.counterfactuals import omitted_levels
from shortcut_audit.audits.review.results import ModelReview, Results
from shortcut_audit.audits.subgroups.evaluation import EvaluationSet
from shortcut_audit.core.checks import Check
from shortcut_audit.core.errors import listing, problems_in
from shortcut_audit.core.findings import EDITED, Finding, Unexamined, worst
from shortcut_audit.core.results import AuditResult
from shortcut_audit.core.wording import count, where
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.config.dataset import FACTS
from shortcut_audit.data.discovered import is_candidate
from shortcut_audit.data.samples import labelled, tested
from shortcut_audit.models.external.config import ExternalModel

COUNTERFACTUAL_VALIDITY = Check("redrawn", "Counterfactuals of {}", role="evidence")
UNITS = Check("units", "The unit of decision", role="description")
log = logging.getLogger(__name__)
NO_EDITS = (
    "What in the images moves the model, such as a marker, blur or a scanner's look: a table of "
    "predictions or of embeddings cannot show that."
)
NO_COUNTERFACTUALS = (
    "Whether a site's look moves the model: no attribute was changed in the images."
)
NO_GENERATOR = "Name the site as an attribute, so that its real images are compared."
NO_TRAINING_DATA = "Leakage was not checked: the model's training data is unknown."


def evaluate(audit: ReviewAudit, cohort: Cohort, results: Results) -> AuditResult:
    """Joins each model's findings with those on the counterfactuals, which all models share."""
    reviews, specs = results.values(), audit.counterfactual_specs
    checks = next(iter(reviews)).checks
    omitted = {name: omitted_levels(cohort.samples, spec) for name, spec in specs.items()}
    shared = AuditResult.of(
        [*_counterfactual_findings(checks, omitted), *_counted_units(cohort)],
        [
            *_open_in_models(audit),
            *_open_in_data(audit, cohort),
            *_open_in_edits(audit, checks, omitted),
        ],
    )
    return AuditResult(
        pd.concat([*(own.findings for own in reviews), shared.findings], ignore_index=True),
        pd.concat([*(own.unexamined for own in reviews), shared.unexamined], ignore_index=True),
        pd.concat([own.summary for own in reviews], ignore_index=True),
        {
            name: pd.concat([getattr(own, name) for own in reviews], ignore_index=True)
            for name in ("curves", "subgroups")
        },
    )


def _counterfactual_findings(
    checks: pd.DataFrame, omitted: Mapping[str, str | None]
) -> Iterator[Finding]:
    """Says for each pair of levels whether its counterfactuals are used."""
    for name, omission in omitted.items():
        pairs = checks[checks["attribute"] == name].dropna(subset="verdict")
        if omission or pairs.empty:
            reason = omission or f"{name} has no counterfactuals: it has only one level."
            yield COUNTERFACTUAL_VALIDITY.finding("inconclusive", reason, name)
        for (reference, level), rows in pairs.groupby(["reference", "level"], sort=False):
            status, unsettled = "passed their checks", rows["metric"][rows["verdict"] != "pass"]
            if len(failure_reasons := rows["doubt"].dropna()):
                status = f"are not used: {'; '.join(failure_reasons)}"
            elif len(unsettled):
                status = f"are used, though some checks are inconclusive: {', '.join(unsettled)}"
            reason = f"The counterfactuals between {name} {reference} and {level} {status}."
            keys = {"reference": reference, "level": level, "basis": EDITED}
            verdict = worst(rows["verdict"])
            yield COUNTERFACTUAL_VALIDITY.finding(verdict, reason, name, details=keys)


def _counted_units(cohort: Cohort) -> Iterator[Finding]:
    if not cohort.units.aggregate:
        return
    units, rows = cohort.by_unit, tested(cohort.samples).index
    differs = [(cohort.labels(task) != units.labels(task))[rows] for task in cohort.tasks]
    conflicts = len(np.unique(cohort.units.firsts[rows][np.any(differs, axis=0)]))
    reason = (
        f"The {count(len(rows), 'labelled test image')} form "
        f"{count(len(tested(units.samples)), 'unit')}, each decided by the "
        f"{cohort.units.aggregate} of its images' probabilities. Rates, thresholds and subgroups "
        "count these units, also where they speak of images. The searches for shortcuts look at "
        "single images."
    )
    if conflicts:
        reason += f" The labels differ within {count(conflicts, 'unit')}, where a finding counts."
    yield UNITS.finding("pass", reason)


def _open_in_models(audit: ReviewAudit) -> Iterator[Unexamined]:
    for name, model in audit.study.audited.items():
        if not isinstance(model, ExternalModel):
            continue
        if model.form == "table":
            yield Unexamined(NO_EDITS, "Give the model itself, and its images.", name)
        elif model.embeddings:
            yield Unexamined(NO_EDITS, "Give the encoder with its head, and the images.", name)
        elif not model.known:
            what = "Whether our preprocessing matches yours: no reference scores were given."
            yield Unexamined(what, "Give a few scores as `known`.", name)
        if not model.knows_training_data:
            how = f"Give the model's training data as `{model.training_key}`."
            yield Unexamined(NO_TRAINING_DATA, how, name)


def _open_in_data(audit: ReviewAudit, cohort: Cohort) -> Iterator[Unexamined]:
    study, reviewed = audit.study, audit.settings.attributes
    if unnamed := cohort.patients[tested(cohort.samples).index].isna().sum():
        what = (
            f"Whether images share a patient: none is named for {count(unnamed, 'test image')}, so "
            "all but copies count as independent, and the intervals may be too narrow."
        )
        yield Unexamined(what, "Give each image's patient as its group.")
    unused = len(labelled(cohort.samples, "train", "val"))
    if unused and not (study.trained or study.repair):
        what = f"{count(unused, 'labelled image')} outside the test split."
        yield Unexamined(what, "If the model saw none of them, set `split: test` and `held_out`.")
    if omitted := [n for n in cohort.attributes if reviewed is not None and n not in reviewed]:
        what = f"The attributes {listing(omitted, quote=False)}."
        yield Unexamined(what, "Add them to `attributes`, which a study has under `review`.")


def _open_in_edits(
    audit: ReviewAudit, checks: pd.DataFrame, omitted: Mapping[str, str | None]
) -> Iterator[Unexamined]:
    if audit.study.has_cases:
        yield Unexamined(f"{NO_COUNTERFACTUALS} Generators work in 2D alone.", NO_GENERATOR)
    elif audit.study.runnable and not omitted and not audit.study.dataset.tasks:
        yield Unexamined(
            NO_COUNTERFACTUALS, "Name a site or a scanner in a study's `review.redraw`."
        )
    for name, omission in omitted.items():
        rows, what = where(checks, attribute=name), f"Whether the look of {name} moves the model"
        if omission:
            yield Unexamined(f"{what} at every level. {omission}", "Add images of those levels.")
        if rows["doubt"].notna().any() or (rows.empty and not omission):
            how = "Add images, or choose another review.generator."
            yield Unexamined(f"{what}: not all counterfactuals were usable.", how)


def problems(audit: ReviewAudit, cohort: Cohort) -> list[str]:
    study, messages, reviewed = audit.study, list[str](), audit.settings.attributes
    discovered = [
        name for name in reviewed or [] if is_candidate(name) and name not in cohort.attributes
    ]
    if discovered and "discovery" not in study.planned_audits:
        messages.append(
            f"review.attributes has {discovered[0]!r}, a candidate of discovery, which does not "
            "run. Add `discovery` to `audits` and give a model that can be run, or remove the name."
        )
    reviewed = reviewed and [name for name in reviewed if name not in [*discovered, *FACTS]]
    for name in [*(reviewed or []), *audit.settings.categorical, *audit.counterfactual_specs]:
        with problems_in(messages):
            cohort.attribute(name)
    with problems_in(messages):
        study.requirements.require_known(cohort.tasks)
    if not messages:
        with problems_in(messages):
            targets = list(study.requirements.target.items())
            EvaluationSet.of(cohort.by_unit, cohort.tasks[0], study.seed, reviewed, targets)
            for spec in audit.counterfactual_specs.values():
                if omission := omitted_levels(cohort.samples, spec):
                    log.warning("%s The report will list this as not examined.", omission)
    if reviewed is not None and (unused := set(audit.settings.redraw or []) - set(reviewed)):
        messages.append(f"review.redraw has {min(unused)!r}. Add it to review.attributes too.")
    with problems_in(messages):
        messages += _label_problems(audit, cohort.by_unit)
    return list(dict.fromkeys(messages))


def _label_problems(audit: ReviewAudit, cohort: Cohort) -> Iterator[str]:
    is_test = (cohort.samples["split"] == "test").to_numpy()
    for task in cohort.tasks:
        if len({*np.unique(cohort.labels(task)[is_test])} - {-1}) < 2:
            what = f"The task {task.name!r}" if task.name else "A review"
            yield f"{what} needs labelled test images of two classes or more. Add labels."
    for model in audit.study.external:
        if model.threshold is not None and not cohort.tasks[0].is_binary:
            yield (
                "A threshold separates two classes, and the labels have more. "
                f"Remove the `threshold` of {model.name}."
            )


CHECKS = Checks(dict[str, ModelReview], evaluate, problems)
