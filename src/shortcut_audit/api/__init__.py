"""The public Python surface. Everything else in the package may change between releases."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from inspect import signature
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.files import SNAKEFILE
from shortcut_audit.core.results import AuditResult
from shortcut_audit.core.tables import read_table
from shortcut_audit.data.config.dataset import Aggregate
from shortcut_audit.study.loading import load_study

if TYPE_CHECKING:
    from shortcut_audit.api.monitoring import MonitorResult
    from shortcut_audit.api.repairs import RepairResult
    from shortcut_audit.models.torch_classifier import TorchClassifier

__all__ = [
    "SNAKEFILE",
    "AuditError",
    "AuditResult",
    "audit",
    "audit_predictions",
    "compare_predictions",
    "estimate_performance",
    "load_classifier",
    "load_study",
    "monitor",
    "read_table",
    "repair",
    "repair_predictions",
]
Model = Callable[..., Any] | Sequence[Callable[..., Any]]
Columns = Hashable | Sequence[Hashable]
Scores = Columns | Sequence[list[Hashable]]
Threshold = float | Sequence[float | None] | Mapping[Any, float] | None


def audit(
    model: Model,
    images: Any,
    labels: Any,
    attributes: Any = None,
    groups: Any = None,
    transform: Callable[..., Any] | None = None,
    *,
    unit: Any = None,
    aggregate: Aggregate | None = None,
    inputs: Any = None,
    orientation: str | None = None,
    paths: Any = None,
    masks: Any = None,
    facts: Sequence[str] | None = None,
    threshold: Threshold = None,
    classes: Sequence[Any] | None = None,
    output: Literal["logits", "probabilities"] | None = None,
    requirements: Mapping[str, Any] | None = None,
    limits: Mapping[str, float] | None = None,
    training_groups: Any = None,
    held_out: bool = False,
    labelled_by_score: bool = False,
    known: Mapping[Any, Any] | None = None,
    tolerance: float = 0.01,
    markers: Sequence[str | Mapping[str, Any]] | None = None,
    perturbations: Mapping[str, Any] | None = None,
    edits: Mapping[str, Callable[..., Any]] | None = None,
    edited_images: int = 400,
    edited_views: str | Sequence[str] | None = None,
    stop_early: bool = True,
    heat_maps: int = 300,
    device: str | None = None,
    notes: Path | str | None = None,
    name: str = "model",
    seed: int = 0,
    progress: bool = True,
    **audits: bool | Mapping[str, Any],
) -> AuditResult:
    """Audits a model on images that it was not trained on: as they are, and under edits.

    Args:
        model: A torch module, a function from a batch to scores, or a list of them as an ensemble.
        images: Paths, a uint8 array of N x H x W (x C), or a torch dataset, not yet normalised.
            Volumes are paths or N x C x D x H x W. Views are a frame, and embeddings are N x D.
        labels: Each image's class, or a column for each task.
        attributes: A frame or a dictionary of columns. `{"column": ages, "bins": [18, 65]}` makes
            bands.
        groups, training_groups: Each image's patient, and the patients that the model was trained
            on. Without `groups`, images count as independent.
        transform: Your deterministic function of a PIL image; by default, the dataset's own.
            Without one, paths and arrays become floats in [0, 1], channels first. For volumes it
            takes 1 x D x H x W true values, and optionally `spacing`.
        unit: Each image's exam, or a frame that names it.
        inputs: A frame of further numbers, which the model takes after the images.
        orientation: Where the model's axes D, H and W lead; by default, RAS.
        paths: The images behind embeddings, for the pages and the acquisition check.
        masks: Where the disease can be seen: paths or an array, at any size. Some may be None.
        classes: The labels in the order of the outputs; by default, sorted.
        output: By default, outputs that all lie in [0, 1] count as probabilities.
        threshold, held_out, known, tolerance, name: As for a study's external model. `known` also
            takes positions.
        aggregate, facts, requirements, limits, labelled_by_score, markers, perturbations,
        stop_early, heat_maps, notes, seed: As the study's keys of these names.
        edits: Your own edits by name: functions of N x C x H x W floats in [0, 1], and optionally
            of `masks`.
        edited_images, edited_views: As a study's `review.images` and `review.views`.
        device: Where the batches go; by default, to the model's weights or the CPU.
        progress: Whether a progress bar is shown.
        **audits: `discovery=False` leaves that audit out, and a dictionary gives its keys.

    Returns:
        The verdict, with the findings and the estimates behind it.

    Raises:
        AuditError: It names the argument that is at fault, and the cure.

    Example:
        >>> result = audit(model, table["path"], table["label"], table[["site", "sex"]],
        ...                table["patient"], transform)
        >>> result.save("report.html")
    """
    arguments = SimpleNamespace(**locals())
    from shortcut_audit.api.images import ImageCall  # A Snakefile must not wait for torch.

    return ImageCall.of(arguments).audited()


def repair(
    model: Model,
    images: Any,
    labels: Any,
    attributes: Any = None,
    groups: Any = None,
    transform: Callable[..., Any] | None = None,
    *,
    remove: Columns = (),
    methods: str | Sequence[str] | None = None,
    **options: Any,
) -> "RepairResult":
    """Frees a model from its shortcuts. Half of the patients fit the repair, and half test it.

    The other arguments are those of `audit`.

    Args:
        remove, methods: As under a study's `repair`.

    Returns:
        A copy of the `model`, its `threshold`, whether the repair is `recommended`, and their
        audit. Only a recommended repair has new weights, and is audited on the test half alone.
        Thresholds for each level are a series.

    Example:
        >>> fixed = repair(model, table["path"], table["label"], table[["site"]], table["patient"],
        ...                transform, remove=["site"])
        >>> if fixed.recommended:
        ...     torch.save(fixed.model.state_dict(), "repaired.pt")
    """
    # A Snakefile must not wait for torch.
    from shortcut_audit.api.cohorts import as_list
    from shortcut_audit.api.images import ImageCall
    from shortcut_audit.api.repairs import repaired

    bound = signature(audit).bind(model, images, labels, attributes, groups, transform, **options)
    bound.apply_defaults()
    call = ImageCall.of(SimpleNamespace(**bound.arguments))
    return repaired(call, {"remove": [*map(str, as_list(remove))], "methods": methods})


def audit_predictions(
    frame: pd.DataFrame,
    label: Columns,
    scores: Scores,
    attributes: Columns | Mapping[Hashable, Any] = (),
    group: Hashable = None,
    threshold: Threshold = None,
    *,
    unit: Columns = None,
    aggregate: Aggregate | None = None,
    classes: Sequence[Any] | None = None,
    requirements: Mapping[str, Any] | None = None,
    limits: Mapping[str, float] | None = None,
    training: pd.DataFrame | None = None,
    output: Literal["logits", "probabilities"] = "probabilities",
    held_out: bool = False,
    labelled_by_score: bool = False,
    notes: Path | str | None = None,
    name: str = "model",
    seed: int = 0,
) -> AuditResult:
    """Reviews a model by its scores for images that it was not trained on.

    The other arguments are those of `audit`.

    Args:
        frame: A row for each image.
        label: The column of the class, or one for each task. A blank is a missing label.
        scores: The column for the second class, or one for each class or task. An ensemble has a
            list of those.
        attributes: Columns, or a dictionary like a study's `dataset.attributes`.
        group, unit: The columns of the patient and of the exam.
        threshold: A probability, even if the scores are logits.
        classes: By default they are sorted, or follow a categorical column. The names of the score
            columns take precedence.
        training: The model's training table, with the column `group`.

    Returns:
        The verdict, with the findings and the estimates behind it.

    Raises:
        AuditError: It names the column that is at fault, and the cure.

    Example:
        >>> audit_predictions(table, "label", "score", ["site", "sex"], "patient", 0.3).verdict
        'fail'
    """
    arguments = SimpleNamespace(**locals())
    from shortcut_audit.api.tables import TableCall  # A Snakefile must not wait for SciPy.

    return TableCall.of(arguments).audited()


def repair_predictions(
    frame: pd.DataFrame,
    label: Columns,
    scores: Scores,
    attributes: Columns | Mapping[Hashable, Any] = (),
    group: Hashable = None,
    threshold: Threshold = None,
    *,
    remove: Columns = (),
    **options: Any,
) -> "RepairResult":
    """Finds a threshold for each site, for a model of which you have only the scores.

    The other arguments are those of `audit_predictions`.

    Args:
        remove: The attributes whose levels get thresholds; by default, those that decisions follow.

    Returns:
        The audit of the scores, and whether the thresholds are `recommended`. If so, `threshold`
        has one for each level, and `tables["thresholds"]` a recalibration too.

    Example:
        >>> fixed = repair_predictions(table, "label", "score", ["site"], "patient", 0.3)
        >>> flagged = table["score"] >= table["site"].map(fixed.threshold)
    """
    # A Snakefile must not wait for SciPy.
    from shortcut_audit.api.cohorts import as_list
    from shortcut_audit.api.repairs import recalibrated
    from shortcut_audit.api.tables import TableCall

    given = frame, label, scores, attributes, group, threshold
    bound = signature(audit_predictions).bind(*given, **options)
    bound.apply_defaults()
    call = TableCall.of(SimpleNamespace(**bound.arguments))
    return recalibrated(call, {"remove": [*map(str, as_list(remove))]})


def compare_predictions(
    frame: pd.DataFrame,
    label: Columns,
    new: Scores,
    old: Scores,
    attributes: Columns | Mapping[Hashable, Any] = (),
    group: Hashable = None,
    threshold: Threshold = None,
    *,
    old_threshold: Threshold = None,
    unit: Columns = None,
    aggregate: Aggregate | None = None,
    balance: Columns = (),
    accept: Sequence[Mapping[str, Any]] = (),
    output: Literal["logits", "probabilities"] = "probabilities",
    held_out: bool = False,
    labelled_by_score: bool = False,
    classes: Sequence[Any] | None = None,
    requirements: Mapping[str, Any] | None = None,
    limits: Mapping[str, float] | None = None,
    seed: int = 0,
) -> AuditResult:
    """Compares two models by their scores for the same images, as a gate for a release.

    The other arguments are those of `audit_predictions`.

    Args:
        new, old: Each model's `scores`.
        old_threshold: By default, `threshold`.
        balance, accept: As under a study's `compare`.

    Returns:
        Each task's `regression` finding, and the paired differences as the summary.
        `tables["cases"]` has the images that only one model gets right, by position.

    Example:
        >>> compare_predictions(table, "label", "v2", "v1", ["site"], "patient").verdict
        'pass'
    """
    arguments = SimpleNamespace(**locals())
    from shortcut_audit.api.tables import compared  # A Snakefile must not wait for SciPy.

    return compared(arguments)


def estimate_performance(
    reference: pd.DataFrame,
    target: pd.DataFrame,
    label: Columns,
    scores: Scores,
    threshold: Threshold = None,
    prevalence: Any = None,
    *,
    group: Hashable = None,
    unit: Columns = None,
    aggregate: Aggregate | None = None,
    labels: pd.Series | pd.DataFrame | None = None,
    width: float = 0.2,
    output: Literal["logits", "probabilities"] = "probabilities",
    held_out: bool = False,
    classes: Sequence[Any] | None = None,
    requirements: Mapping[str, Any] | None = None,
    limits: Mapping[str, float] | None = None,
    name: str = "model",
    seed: int = 0,
) -> AuditResult:
    """Estimates a model's rates at a site that has no labels yet, and says what to label there.

    The other arguments are those of `audit_predictions`.

    Args:
        reference: Labelled test images from where the model is known to work.
        target: The new site's images, whose labels are not read.
        prevalence: The site's share of positives: a number, a range, one for each task or class,
            or None if it is unknown.
        labels: The labels of the worklist's first images, indexed by `sample_id`.
        width: The width that the worklist's 95% intervals should reach.

    Returns:
        The `forecast` finding. The summary's answer has the `method` "estimate", beside baselines.
        The worklist's `sample_id` is the index of `target`, or the position if that has repeats.

    Example:
        >>> result = estimate_performance(home, site, "label", "score", 0.3, prevalence=0.02)
        >>> result.summary.query("method == 'estimate'")[["metric", "value", "low", "high"]]
    """
    arguments = SimpleNamespace(**locals(), attributes=())
    from shortcut_audit.api.new_site import estimated  # A Snakefile must not wait for SciPy.

    return estimated(arguments)


def monitor(
    reference: pd.DataFrame,
    stream: pd.DataFrame,
    label: Columns,
    scores: Scores,
    time: Hashable,
    threshold: Threshold = None,
    group: Hashable = None,
    *,
    attributes: Columns | Mapping[Hashable, Any] = (),
    site: Hashable = None,
    images: Hashable = None,
    embeddings: Hashable = None,
    unit: Columns = None,
    aggregate: Aggregate | None = None,
    every: Literal["day", "week", "month", "quarter", "year"] | None = None,
    prevalence: Any = None,
    false_alarms: float = 0.05,
    least_change: float = 0.1,
    width: float = 0.2,
    output: Literal["logits", "probabilities"] = "probabilities",
    held_out: bool = False,
    classes: Sequence[Any] | None = None,
    requirements: Mapping[str, Any] | None = None,
    limits: Mapping[str, float] | None = None,
    name: str = "model",
    seed: int = 0,
) -> "MonitorResult":
    """Watches a deployed model's scores over time, and raises an alarm when they change.

    The other arguments are those of `estimate_performance`.

    Args:
        reference: A labelled sample of the usual stream.
        stream: All periods so far, with optional labels. Its index is the worklist's `sample_id`.
        time: The column of periods: numbers, dates, an ordered categorical, or names like
            `2024-W09`.
        attributes, images, embeddings: Further columns to watch: attributes, paths and arrays.
        site, every, false_alarms, least_change: As under a study's `monitor`.

    Returns:
        The verdict on the model as it works now, and whether the last period has an `alarm`.

    Example:
        >>> watched = monitor(reference, stream, "label", "score", "month", 0.3, "patient")
        >>> watched.tables["periods"].query("alarm")[["period", "since", "cause"]]
    """
    arguments = SimpleNamespace(**locals())
    from shortcut_audit.api.monitoring import monitored  # A Snakefile must not wait for SciPy.

    return monitored(arguments)


def load_classifier(path: Path | str, folder: Path | str | None = None) -> "TorchClassifier":
    """A checkpoint of the pipeline, on the CPU and ready to predict.

    That of a finished model points to the user's files. They are looked for from the working
    folder, from those above `path` and from where the study ran, unless `folder` names another.
    """
    from shortcut_audit.models import loading  # A Snakefile must not wait for torch.

    return loading.load_classifier(Path(path), Path(folder) if folder else None)
