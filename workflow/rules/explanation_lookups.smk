# The runs and readers of the explanations, and their files.

from shortcut_audit.audits.explanations.runs import Plan
from shortcut_audit.study.models import Recipe
from shortcut_audit.study.shortcut import Rates

EXPLAINING = study.explaining
PLAN = Plan.of(study)
SAMPLER_RUNS = {run.key: run for run in PLAN.runs}
PLANTED = EXPLAINING.planted(study.shortcut)
PLANTED_HASH = PLANTED and PLANTED.file and sha256(PLANTED.file.expanduser())
PLANTING = {
    "marker": PLANTED,
    "marked_class": study.shortcut.marked_class,
    "watching": PLANTED_HASH,
}
ORACLES = {oracle.name: oracle for oracle in EXPLAINING.trained_oracles}
BYSTANDERS = {"guide": EXPLAINING.guide} | {f"oracle-{n}": own for n, own in ORACLES.items()}
BYSTANDER = "<study>/models/explanations/{bystander}.safetensors"
DIFFUSION = hub_note(EXPLAINING.diffusion.pretrained) or "<study>/models/diffusion.safetensors"
EXPLAINED = expand("<study>/explanations/generated/{run}.npy", run=SAMPLER_RUNS)
EXPLANATION_FILES = [
    *expand(
        "<study>/explanations/{table}.parquet", table=["summary", "explanations", "cases", "maps"]
    ),
    *expand("<study>/explanations/{array}.npy", array=["originals", "maps"]),
    *EXPLAINED,
]
PERCEIVED = "<study>/explanations/features/{network}"


def bystander_recipe(wildcards):
    return BYSTANDERS[wildcards.bystander].model_dump(include=set(Recipe.model_fields))


def bystander_images(wildcards):
    return images_for(BYSTANDERS[wildcards.bystander])


def bystander_weights(wildcards):
    return weights_for(BYSTANDERS[wildcards.bystander])


def bystander_seed(wildcards):
    return seed_for(study.seed, "explanations", wildcards.bystander)


def checkpoint_of(reader):
    """A study's model is that of the marker benchmark, at its first seed."""
    if reader.model not in MODELS:
        return BYSTANDER.format(bystander=f"oracle-{reader.model}")
    if reader.model in FINISHED:
        return FINISHED_CHECKPOINT.format(model=reader.model)
    rates = Rates(EXPLAINING.inject_p[0] if reader.untrained else reader.inject_p, 0)
    run = Run(reader.model, MODELS[reader.model].seeds[0], PLANTED and PLANTED.name, rates)
    return for_runs(rules.train_marked.output.checkpoint, [run])[0]


def pixels_of(reader):
    return images_for((ORACLES | MODELS)[reader.model])


def sampler_run(wildcards):
    return SAMPLER_RUNS[wildcards.run]


def steering_checkpoints(wildcards):
    subject, cell = sampler_run(wildcards)
    guide = [BYSTANDER.format(bystander="guide")] * cell.cone
    return [checkpoint_of(subject), *guide] if subject else []


def steering_images(wildcards):
    subject, cell = sampler_run(wildcards)
    return [pixels_of(subject), *[images_for(EXPLAINING.guide)] * cell.cone] if subject else []
