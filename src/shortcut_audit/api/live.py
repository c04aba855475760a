"""Reviews a model in memory, with the computations of the pipeline's review."""

from collections.abc import Callable
from typing import Annotated, Any, Self

from pydantic import Field, model_validator
from tqdm.auto import tqdm

from shortcut_audit.api.labels import LabelledImages
from shortcut_audit.audits.review.config import Review
from shortcut_audit.audits.review.inference import (
    edited_conditions,
    edited_predictions,
    first_images,
    probed_features,
)
from shortcut_audit.audits.review.outputs import ModelOutputs
from shortcut_audit.audits.review.review import Predictions
from shortcut_audit.audits.review.sampling import PROBED_IMAGES
from shortcut_audit.core.folders import Arrays
from shortcut_audit.core.predictions import CLEAN, custom_name, predictions_table
from shortcut_audit.core.settings import Name, OneOrMany, Settings, require_distinct
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.samples import tested
from shortcut_audit.edits.config.markers import Marker
from shortcut_audit.edits.config.perturbations import Perturbations
from shortcut_audit.models.external.batches import raw_outputs
from shortcut_audit.models.live.classifier import LiveClassifier, Output
from shortcut_audit.models.prediction import probabilities_of


class Options(Settings):
    output: Output | None = None
    markers: Annotated[list[Marker], OneOrMany] = [Marker()]
    perturbations: Perturbations = Perturbations()
    edits: dict[Name, Callable[..., Any]] = {}
    edited_images: int = Field(Review().images, ge=20)
    seed: int = Field(0, ge=0)
    progress: bool = True

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        require_distinct("marker names", (marker.name for marker in self.markers))
        return self


def live_predictions(
    classifier: LiveClassifier, labelled: LabelledImages, is_array: bool, options: Options
) -> tuple[list[Predictions], Arrays]:
    """Those of each task, and one image under each edit."""
    tests = options.perturbations.tests | {
        custom_name(n): edit for n, edit in options.edits.items()
    }
    with classifier.evaluating() as count:
        # A mistake in the labels or the edits shows before the long work starts.
        tasks = labelled.tasks(count)
        samples, images = labelled.samples(tasks), classifier.squares(is_array)
        rows = tested(samples)
        conditions = edited_conditions(
            samples, images, options.markers, tests, options.edited_images, options.seed
        )
        examples = first_images(conditions)
        total = (
            len(rows)
            + min(len(rows), PROBED_IMAGES)
            + (len(conditions) - 1) * len(conditions[CLEAN])
        )
        with tqdm(total=total, desc="Scoring", unit=" images", disable=not options.progress) as bar:
            classifier.on_batch = bar.update
            raw = raw_outputs(classifier, Condition(images, rows.index.to_numpy())).double()
            names = [task.task.name for task in tasks if task.task.name]
            classifier.read_as(raw, options.output, names or tasks[0].task.classes, bool(names))
            labelled.require_unambiguous(classifier.adapter.gives_logits)
            clean = predictions_table(
                rows, probabilities_of(classifier, classifier.adapter.logits(raw))
            )
            features = probed_features(classifier, samples, images)
            edited = edited_predictions(classifier, samples, conditions)
    settings = Review(images=options.edited_images)
    outputs = ModelOutputs(samples, settings, clean, features, edited, list(edited))
    predictions = [outputs.of_task(given.task, given.cases, given.leaked) for given in tasks]
    return predictions, examples
