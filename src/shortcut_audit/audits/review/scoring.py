"""Reviews one model on each of its tasks, from its scores for real and edited images."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from shortcut_audit.audits.review.cases import of_units
from shortcut_audit.audits.review.chain import ProbeInput
from shortcut_audit.audits.review.config import Scoring
from shortcut_audit.audits.review.counterfactuals import (
    counterfactual_levels,
    counterfactual_name,
    counterfactual_pairs,
    usable_pairs,
)
from shortcut_audit.audits.review.curves import curves_of
from shortcut_audit.audits.review.edits import Counterfactuals, ImageBudget, Interventions, Paired
from shortcut_audit.audits.review.further_inputs import OTHER_INPUTS
from shortcut_audit.audits.review.results import ModelReview
from shortcut_audit.audits.review.review import ScoredTask, TaskReview
from shortcut_audit.audits.review.subgroups import counts_of, subgroups_table
from shortcut_audit.audits.subgroups.evaluation import EvaluationSet, task_rows
from shortcut_audit.audits.subgroups.selection import Selection
from shortcut_audit.core.estimates import replicate_row
from shortcut_audit.core.findings import (
    Finding,
    Unexamined,
    findings_table,
    ranked,
    unexamined_table,
)
from shortcut_audit.core.metrics import Floats
from shortcut_audit.core.predictions import probabilities_in, scores_in
from shortcut_audit.core.storage import Arrays, PredictionTables
from shortcut_audit.core.summaries import Row, summary_table
from shortcut_audit.core.tasks import Task
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.samples import PROBED_IMAGES, sampled_rows, tested
from shortcut_audit.edits.config import NO_SPREAD, Spread
from shortcut_audit.models.classifier import Classifier

KEYS = {
    **dict.fromkeys(["model", "task", "attribute", "level", "reference"], "str"),
    **dict.fromkeys(["other_attribute", "other_level", "class_name", "basis", "test"], "str"),
    **dict.fromkeys(["threshold", "bias"], "float64"),
}


@dataclass(frozen=True)
class NetworkEvidence:
    """What a network has shown beyond its scores for the real images."""

    # The arrays of its `ForwardPass`, which this module cannot import without torch.
    forward_pass: Arrays
    edited: PredictionTables
    # The checks of the counterfactuals among the edited images.
    checks: pd.DataFrame | None = None
    spread: Spread = NO_SPREAD


def review_model(
    cohort: Cohort,
    classifier: Classifier,
    settings: Scoring,
    evidence: NetworkEvidence | None = None,
) -> ModelReview:
    """Only a model that can be run has further `evidence`."""
    settings.requirements.require_known(cohort.tasks, classifier.may_mean_first(cohort))
    if evidence:  # Each table is read once, however many tasks there are.
        edited = {name: of_units(cohort, table) for name, table in evidence.edited.items()}
        evidence = replace(evidence, edited=edited)
    tasks = _scored_tasks(cohort, classifier, settings, evidence)
    return review_tasks(classifier.name, tasks, settings)


def review_tasks(model: str, tasks: Iterable[ScoredTask], settings: Scoring) -> ModelReview:
    """Reviews each task by itself, and joins the results."""
    replicates, curves, counts = list[Row](), list[pd.DataFrame](), list[pd.DataFrame]()
    rows, findings, unexamined = list[Row](), list[Finding](), list[Unexamined]()
    for scored in tasks:
        review = TaskReview(scored, settings)
        task, keys = scored.task.name, {"model": model, "task": scored.task.name}
        findings += (finding.about(**keys) for finding in review.findings())
        unexamined += (replace(own, model=model, task=task) for own in review.unexamined)
        rows += (row | keys for row in review.rows)
        given = scored.cases, review.point, scored.probabilities
        curves.append(curves_of(*given, settings.requirements))
        counts += counts_of(*given)
        replicates += (replicate_row(estimate) | keys for estimate in review.paired)
    paired = summary_table(replicates, KEYS | {"groups": "float64", "replicates": "object"})
    summary = summary_table(rows, KEYS).drop_duplicates([*KEYS, "metric"], ignore_index=True)
    return ModelReview(
        summary,
        ranked(findings_table(findings)),
        unexamined_table(unexamined),
        pd.concat(curves, ignore_index=True),
        {"replicates": paired} if settings.is_compared else {},
        subgroups_table(model, pd.concat(counts, ignore_index=True), summary),
    )


def _scored_tasks(
    cohort: Cohort, classifier: Classifier, settings: Scoring, evidence: NetworkEvidence | None
) -> Iterator[ScoredTask]:
    """Divides a model's scores into those of each task."""
    units, classifier = cohort.by_unit, classifier.by_unit(cohort)
    leaked, discovered = classifier.leaked, classifier.discovered(units)
    # A candidate that the study names is blank where the model has no such candidate.
    if named := [name for name in settings.attributes or [] if name not in units.attributes]:
        candidates = discovered.reindex(columns=named).astype("str")
        units = replace(units, samples=units.samples.join(candidates))
    for task in classifier.tasks(units):
        cases = EvaluationSet.of(units, task, settings.seed, settings.attributes, settings.targets)
        scores = units.task_scores(classifier.scores, task)
        clean, selection = scores[cases.index], Selection.of(units, task, cases, scores)
        leaks = np.zeros(len(cases), bool) if leaked is None else leaked.to_numpy()[cases.index]
        yield ScoredTask(
            task,
            selection.weighted(cases) if selection else cases,
            clean,
            _probe_input(cohort, cases, evidence) if evidence else None,
            _interventions(cohort, task, cases, clean, settings, evidence) if evidence else None,
            leaks if settings.knows_training_data or leaks.any() else None,
            {
                str(name): pd.Categorical(levels[cases.index])
                for name, levels in discovered.items()
                if name not in cases.levels
            },
            (selection, scores[selection.images.index]) if selection else None,
        )


def _probe_input(cohort: Cohort, cases: EvaluationSet, evidence: NetworkEvidence) -> ProbeInput:
    probed = sampled_rows(cohort.samples, PROBED_IMAGES).index
    rows = cases.positions(cohort.units.firsts[probed])
    return ProbeInput(rows[rows >= 0], evidence.forward_pass["embeddings"][rows >= 0].astype(float))


def _interventions(
    cohort: Cohort,
    task: Task,
    cases: EvaluationSet,
    clean: Floats,
    settings: Scoring,
    evidence: NetworkEvidence,
) -> Interventions:
    edits, other_inputs = {}, None
    for test in dict.fromkeys([*settings.tests, *evidence.spread.tests]):
        rows, edited = task_rows(cohort, task, cases, evidence.edited[test])
        edits[test] = Paired(rows, clean[rows], edited)
    if (table := evidence.edited.get(OTHER_INPUTS)) is not None:
        rows = cases.positions(cohort.rows_of(table))
        other_inputs = Paired(rows, clean[rows], cohort.task_scores(scores_in(table), task))
    counterfactuals = list(_counterfactuals(cohort.samples, cases, settings, evidence))
    budget = ImageBudget(settings.edited_images, len(tested(cohort.by_unit.samples)))
    return Interventions(edits, counterfactuals, evidence.spread, budget, other_inputs)


def _counterfactuals(
    samples: pd.DataFrame, cases: EvaluationSet, settings: Scoring, evidence: NetworkEvidence
) -> Iterator[Counterfactuals]:
    for spec in settings.counterfactuals:
        name, levels = spec.attribute, counterfactual_levels(samples, spec)
        edited = counterfactual_pairs(levels.categories, spec)
        for pair, validity in usable_pairs(evidence.checks, name).items():
            rows = np.flatnonzero(levels.isin(edited[pair])[cases.index])
            shown = samples.loc[cases.index[rows]]
            stems = (counterfactual_name(levels.categories.get_loc(level)) for level in pair)
            tables = (evidence.edited[f"redrawn/{name}/{stem}"] for stem in stems)
            before, after = (probabilities_in(table, shown) for table in tables)
            yield Counterfactuals(rows, before, after, name, *pair, *validity)
