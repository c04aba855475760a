# The finished models and the reviewed ones, and their files.

from shortcut_audit.core.predictions import marked_name
from shortcut_audit.data.folds import FOLDS
from shortcut_audit.study.finished import Definition

REVIEW = study.review
TABLES = [name for name, model in FINISHED.items() if model.form == "table"]
RUNNABLE = [model.name for model in study.runnable]
PREPROCESSINGS = {model.preprocessing.key: model.preprocessing for model in study.finished}
REDRAWINGS = list(study.redrawn.values())
REDRAWN = expand(
    "<study>/review/redrawn/{attribute}/fold-{fold}",
    attribute=list(study.redrawn),
    fold=range(FOLDS if study.dataset.split.all_test else 1),
)
EDITS = [*(marked_name(own.name) for own in study.shortcut.markers), *STRESS.perturbations.tests]
REVIEW_FILES = [
    "<study>/review/summary.parquet",
    "<study>/review/checks.parquet",
    *expand("<study>/predictions/review/{model}/real", model=MODELS),
    *expand("<study>/review/{model}/examples", model=RUNNABLE),
    *expand("<study>/review/{model}/known.parquet", model=FINISHED),
    *REDRAWN,
]


def definition_of(wildcards):
    return FINISHED[wildcards.model].part(Definition)


def model_hashes(wildcards):
    return MODEL_HASHES[wildcards.model]


def preprocessing_of(wildcards):
    return PREPROCESSINGS[wildcards.preprocessing]


def preprocessing_note(wildcards):
    return hub_note(preprocessing_of(wildcards).hub)


def preprocessing_hashes(wildcards):
    return list(map(hashed, prepared_by(preprocessing_of(wildcards))))


def model_zooms(wildcards):
    return model_images(wildcards).replace(".npy", ".zooms.npy")


def training_of(wildcards):
    return FINISHED[wildcards.model].trained_on


def training_hash(wildcards):
    return TRAINING_HASHES[wildcards.model]


def leaks_of(wildcards):
    if wildcards.model not in FINISHED:
        return "<study>/checks/leaks.parquet"
    return f"<study>/review/{wildcards.model}/leaks.parquet" if training_of(wildcards) else []


def fetched_for(wildcards):
    model = FINISHED[wildcards.model]
    return weights_for(model.published) if model.published else hub_note(model.hub)


def reviewed_checkpoint(wildcards):
    """A model that is trained here is that of the marker benchmark without a marker."""
    name = wildcards.model
    if name in FINISHED:
        return FINISHED_CHECKPOINT.format(model=name)
    return f"<study>/models/shortcut/{name}/seed-{MODELS[name].seeds[0]}/unmarked.safetensors"


def if_runnable(path):
    return lambda wildcards: path.format(**wildcards) if wildcards.model in RUNNABLE else []


def model_threshold(wildcards):
    return THRESHOLDS.get(wildcards.model)


def redraw_seed(wildcards):
    return seed_for(study.seed, "redraw", wildcards.attribute, int(wildcards.fold))


def redrawing_of(wildcards):
    return study.redrawn[wildcards.attribute]
