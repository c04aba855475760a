# From a job's wildcards to its part of the study, and to its files.

import re

from shortcut_audit.core.files import sha256
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.study.models import Network

MODELS = {model.name: model for model in study.models}
SHIFTS = {shift.key: shift for shift in study.shifts}
GENERATORS = {generator.name: generator for generator in study.generators}
PRETRAINED = {network.weights_key: network for network in study.networks if network.pretrained}
MODEL_RUNS = [{"model": model.name, "seed": seed} for model in study.models for seed in model.seeds]
ZOO = study.oodselect.zoo


def wildcard(name):
    return lambda wildcards: wildcards[name]


def images_for(network):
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


def shift_of(wildcards):
    return SHIFTS[wildcards.shift]


def all_shifts(pattern):
    """The pattern for each shift, of which the audit needs one."""

    def paths(wildcards):
        try:
            study.require_shifts_for(wildcards.audit)
        except ValueError as error:
            sys.exit(f"The study is not valid: {error}")
        return expand(pattern, audit=wildcards.audit, shift=SHIFTS)

    return paths


def generator_of(wildcards):
    generator = GENERATORS[wildcards.generator]
    return generator.model_copy(update={"parents": study.parents_of(generator)})


def generator_seed(wildcards):
    return seed_for(study.seed, "generator", wildcards.generator)


def generators_of_kind(kind):
    """A wildcard constraint, which matches nothing where there is no such generator."""
    return "|".join(re.escape(g.name) for g in study.generators if g.kind == kind) or "(?!)"


def stores_of(wildcards):
    return expand(rules.generate.output.store, shift=wildcards.shift, generator=GENERATORS)


def judge_seed(wildcards):
    return seed_for(study.seed, "judge", wildcards.shift)


def shard_runs(wildcards):
    return ZOO.shards[int(wildcards.shard)]


def if_planned(audit, paths):
    return paths if audit in study.planned_audits else []
