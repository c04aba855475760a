"""Audits a model in memory, with the computations of the pipeline."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator
from tqdm.auto import tqdm

from shortcut_audit.api.labels import LabelledImages
from shortcut_audit.api.page import page_with_images, review_result
from shortcut_audit.audits.discovery.checks import judged
from shortcut_audit.audits.discovery.config import Search
from shortcut_audit.audits.discovery.discovery import Discoverer
from shortcut_audit.audits.discovery.intervention import EDITED_SHARE
from shortcut_audit.audits.discovery.meter import Meter
from shortcut_audit.audits.review.config import Review
from shortcut_audit.audits.review.inference import (
    edited_conditions,
    edited_predictions,
    first_images,
)
from shortcut_audit.audits.review.outputs import ModelOutputs
from shortcut_audit.audits.review.scoring import clean_predictions, read_tested
from shortcut_audit.audits.review.stopping import Stopping
from shortcut_audit.core.findings import Unexamined
from shortcut_audit.core.limits import Limits
from shortcut_audit.core.predictions import CLEAN, custom_name
from shortcut_audit.core.results import AuditResult
from shortcut_audit.core.settings import Name, OneOrMany, Settings, require_distinct
from shortcut_audit.data.conditions import Condition
from shortcut_audit.edits.config import Marker, Perturbations
from shortcut_audit.models.external.batches import choose_layout
from shortcut_audit.models.live.classifier import TRIED_IMAGES, LiveClassifier, Output
from shortcut_audit.study.verdicts import joined

NOT_SEARCHED = Unexamined("Shortcuts that no attribute names.", "Pass `discovery=True`.")


def _switched(value: Any) -> Any:
    return ({} if value else None) if isinstance(value, bool) else value


class Options(Settings):
    output: Output | None = None
    markers: Annotated[list[Marker], OneOrMany] = [Marker()]
    perturbations: Perturbations = Perturbations()
    edits: dict[Name, Callable[..., Any]] = {}
    edited_images: int = Field(Review().images, ge=20)
    stop_early: bool = True
    discovery: Annotated[Search | None, BeforeValidator(_switched)] = Search()
    seed: int = Field(0, ge=0)
    progress: bool = True

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        require_distinct("marker names", (marker.name for marker in self.markers))
        return self


def live_result(
    name: str,
    classifier: LiveClassifier,
    labelled: LabelledImages,
    is_array: bool,
    options: Options,
    limits: Limits,
) -> AuditResult:
    tests = options.perturbations.tests | {
        custom_name(n): edit for n, edit in options.edits.items()
    }
    with classifier.evaluating() as count:
        # A mistake in the labels or the edits shows before the long work starts.
        frame, tasks = labelled.read(count)
        samples, images = labelled.samples(frame, tasks), classifier.squares(is_array)
        conditions = edited_conditions(
            samples, images, options.markers, tests, options.edited_images, options.seed
        )
        examples = first_images(conditions)
        total = round(len(samples) * (1 + EDITED_SHARE * bool(options.discovery)))
        total += sum(len(condition) for condition in conditions.values() if condition.edit)
        with tqdm(total=total, desc="Scoring", unit=" images", disable=not options.progress) as bar:
            choose_layout(classifier, Condition(images, conditions[CLEAN].rows[:TRIED_IMAGES]))
            classifier.on_batch = bar.update
            reading = read_tested(classifier, samples, images)
            names = [task.task.name for task in tasks if task.task.name]
            classes = names or tasks[0].task.classes
            classifier.read_as(reading.outputs.double(), options.output, classes, bool(names))
            labelled.require_unambiguous(classifier.adapter.gives_logits)
            clean = clean_predictions(classifier, samples, reading)
            judged_on = [(given.task, given.cases) for given in tasks]
            rule = Stopping(samples, judged_on, clean, limits, labelled.requirements)
            stopping = rule if options.stop_early else None
            edited = edited_predictions(classifier, samples, clean, conditions, stopping)
            found = members = None
            if search := options.discovery:
                given = samples, images, [task.task for task in tasks], frame.levels
                settings = labelled.requirements, limits, search.candidates, options.seed
                discoverer = Discoverer(name, Meter(classifier), *given, *settings)
                found, members = discoverer.discover(reading)
            # How many images are edited is known only now.
            bar.total = bar.n
    review = Review(images=options.edited_images)
    outputs = ModelOutputs(
        samples, review, clean, reading.embeddings, edited, list(edited), members=members
    )
    predictions = [outputs.of_task(given.task, given.cases, given.leaked) for given in tasks]
    has_training = labelled.training_groups is not None
    result = review_result(name, predictions, limits, labelled.requirements, has_training, True)
    if search and found and members is not None:
        hidden = judged({name: found}, limits.reliance, search.disease)
        tables = {**result.tables, "candidates": found.candidates, "members": members}
        result = replace(joined([result, hidden], [name]), tables=tables)
    else:
        result = joined([result, AuditResult.of([], [NOT_SEARCHED])], [name])
    return replace(
        result, render=partial(page_with_images, examples, {name: found} if found else {})
    )
