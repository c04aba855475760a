# From a job's wildcards to its part of the study, and to its files.

from shortcut_audit.core.seeds import seed_for
from shortcut_audit.study.finished import Finished
from shortcut_audit.study.models import Network

MODELS = {model.name: model for model in study.models}
SHIFTS = {shift.key: shift for shift in study.shifts}
PRETRAINED = {network.weights_key: network for network in study.networks if network.pretrained}
MODEL_RUNS = [
    {"model": model.name, "seed": seed} for model in study.runnable for seed in model.seeds
]
FINISHED_CHECKPOINT = "<study>/models/finished/{model}.safetensors"
SOURCE_CHECKPOINT = "<study>/models/stress/{shift}/{model}/seed-{seed}.safetensors"
THRESHOLDS = {
    model.name: model.threshold for model in study.finished if model.threshold is not None
}
STRESS = study.stress
STRESS_TABLES = [
    *expand("<study>/stress/{table}.parquet", table=["summary", "agreement"]),
    *expand(
        "<study>/stress/{shift}/{table}.parquet",
        shift=SHIFTS,
        table=["checks", "artefacts", "prevalence", "flips", "realism", "components"],
    ),
]
IMAGES = [] if study.dataset.is_text else "<study>/images.npy"


def wildcard(name):
    return lambda wildcards: wildcards[name]


def images_for(network):
    if isinstance(network, Finished):
        return f"<study>/data/prepared/{network.preprocessing.key}.npy"
    size = network.size_in(study.dataset.image_size)
    if size == study.dataset.image_size:
        return "<study>/images.npy"
    return f"<study>/data/images-{size}.npy"


def weights_for(network):
    return (
        f"<study>/models/pretrained/{network.weights_key}.safetensors" if network.pretrained else []
    )


def pretrained_network(wildcards):
    network = PRETRAINED[wildcards.weights]
    return Network(arch=network.arch, pretrained=network.pretrained)


def local_weights_hash(wildcards):
    file = PRETRAINED[wildcards.weights].weights_file
    return file and sha256(file)


def model_recipe(wildcards):
    return MODELS[wildcards.model].recipe


def model_images(wildcards):
    return images_for(MODELS[wildcards.model])


def model_weights(wildcards):
    return weights_for(MODELS[wildcards.model])


def model_seed(wildcards):
    # The same at every injection rate, so that the marker is all that differs between them.
    return seed_for(study.seed, "model", wildcards.model, int(wildcards.seed))


def source_checkpoint(wildcards):
    """The model as it knows a shift's source. A finished one is the same for every shift."""
    pattern = FINISHED_CHECKPOINT if wildcards["model"] in FINISHED else SOURCE_CHECKPOINT
    return pattern.format(**wildcards)


def of_each_run(path):
    return [path.format(shift="{shift}", **run) for run in MODEL_RUNS]


def shift_of(wildcards):
    return SHIFTS[wildcards.shift]


def needed_for(audit, paths):
    """A target may name an audit that the study has not planned."""
    try:
        study.require_possible(audit)
    except ValueError as error:
        sys.exit(f"The study is not valid: {error}")
    return paths


def if_possible(audit, paths):
    """Refuses only once the target is asked for."""
    return lambda wildcards: needed_for(audit, paths)


def partial_summaries(wildcards):
    parts = MODELS if wildcards.audit == "review" else SHIFTS
    paths = expand("<study>/{audit}/{part}/summary.parquet", audit=wildcards.audit, part=parts)
    return needed_for(wildcards.audit, paths)


def if_planned(audit, paths):
    return paths if audit in study.planned_audits else []
