"""The rules that span a study's sections."""

from typing import TYPE_CHECKING

from shortcut_audit.core.errors import listing, suggestion
from shortcut_audit.study.base import require_distinct
from shortcut_audit.study.generators import Flow
from shortcut_audit.study.graph import COMPOSITION, reaches_image

if TYPE_CHECKING:
    from shortcut_audit.study.schema import Study


def require_consistent(study: "Study") -> None:
    _has_distinct_names(study)
    _fits_the_models(study)
    _fits_the_tasks(study)
    _fits_the_table(study)
    _fits_the_explanations(study)
    _fits_the_audits(study)
    _fits_the_graph(study)
    _fits_the_medium(study)


def _has_distinct_names(study: "Study") -> None:
    require_distinct("model names", (model.name for model in study.models))
    require_distinct("generator names", (generator.name for generator in study.generators))
    require_distinct("shifts", (COMPOSITION, *(own.key for own in study.interventions)))


def _fits_the_models(study: "Study") -> None:
    names = [model.name for model in study.trained]
    for pair in study.shortcut.compare or []:
        if len(set(pair) & set(names)) < 2:
            raise ValueError(
                f"shortcut.compare has {listing(pair)}, and needs two of {listing(names)}."
            )
    if study.dataset.split.all_test and names:
        raise ValueError(
            f"all images are test data, so the model {names[0]!r} has none to train on. Give "
            "`models` only finished ones, or remove dataset.split."
        )


def _fits_the_tasks(study: "Study") -> None:
    tasks = list(study.dataset.tasks)
    if tasks and study.trained:
        raise ValueError(
            f"the model {study.trained[0].name!r} would be trained here, for one label. With "
            "dataset.tasks, give `models` only finished ones."
        )
    if tasks and study.review.redraw:
        raise ValueError("images are redrawn for one label. With dataset.tasks, remove `redraw`.")
    for model in study.finished:
        for name in model.threshold if isinstance(model.threshold, dict) else []:
            if name not in tasks:
                raise ValueError(
                    f"the `threshold` of {model.name} names {name!r}.{suggestion(name, tasks)} "
                    f"Give one number, or name any of dataset.tasks ({listing(tasks)})."
                )


def _fits_the_table(study: "Study") -> None:
    dataset = study.dataset
    if not (dataset.is_table_alone and dataset.root and dataset.metadata) or study.needs_images:
        return
    tables = [(dataset.root / table).resolve() for table in dataset.tables]
    for model in study.finished:
        if [model.files[0].resolve()] != tables:
            raise ValueError(
                f"the predictions of {model.name} are in another file than the labels. Name the "
                "column that joins the two as dataset.columns.path."
            )


def _fits_the_explanations(study: "Study") -> None:
    if not (study.explanations or "explanations" in (study.audits or [])):
        return
    study.explaining.require_known(study.models, study.shortcut)
    size, subjects = study.dataset.image_size, study.explaining.subjects_among(study.models)
    resized = [m.name for m in study.models if m.name in subjects and m.size_in(size) != size]
    if resized and any(study.explaining.inject_p):
        raise ValueError(
            f"a marker is drawn anew at the size of {resized[0]}, where an explanation "
            "cannot remove it. With explanations.inject_p, give the subjects the study's "
            "size."
        )


def _fits_the_audits(study: "Study") -> None:
    for audit in study.audits or []:
        if lack := study.means.lack(audit):
            raise ValueError(f"the audit {audit!r} {lack}")
    for audit in study.planned_audits:
        study.require_possible(audit)


def _fits_the_graph(study: "Study") -> None:
    nodes = study.nodes
    guides = [g.guidance for g in study.generators if isinstance(g, Flow)]
    guided = [name for weights in guides if isinstance(weights, dict) for name in weights]
    for name in [*(own.node for own in study.interventions), *guided]:
        if name not in nodes:
            raise ValueError(
                f"the graph has no node {name!r}.{suggestion(name, nodes)} It has {listing(nodes)}."
            )
        if not reaches_image(nodes, name):
            raise ValueError(f"no path leads from {name!r} to the image: set its `image`.")
    if hidden := [name for name in guided if not nodes[name].image]:
        raise ValueError(f"`guidance` is for parents of the image, which {hidden[0]!r} is not.")
    for own in study.interventions:
        if own.shift and nodes[own.node].kind == "continuous":
            raise ValueError(f"the shift {own.key} needs categories, but {own.node} is continuous.")
    if study.predictor.size_in(study.dataset.image_size) != study.dataset.image_size:
        raise ValueError("the `predictor` takes generated images: remove its `input.size`.")
    drawable = all(name in ("sex", "scanner") and not n.attribute for name, n in nodes.items())
    if any(generator.kind == "phantom" for generator in study.generators) and not (
        study.dataset.format == "phantom" and drawable
    ):
        raise ValueError(
            "a generator of kind 'phantom' needs the dataset format 'phantom', and no other "
            "nodes than sex and scanner."
        )


def _fits_the_medium(study: "Study") -> None:
    zoo, is_text = study.oodselect.zoo, study.dataset.is_text
    if is_text and (zoo.networks or not zoo.encoders):
        raise ValueError(
            "a zoo for texts has `encoders` and no `networks`, as in "
            "`oodselect: {zoo: {encoders: [distilbert/distilbert-base-uncased]}}`."
        )
    if zoo.encoders and not is_text:
        raise ValueError("the zoo's `encoders` read texts. For images, name its `networks`.")
    if is_text and study.oodselect.describe.ranker:
        raise ValueError("the models of oodselect.describe need images, and this is text.")
