# The generators, interventions and judging networks, and their files.

import re

from shortcut_audit.study.counterfactuals import STANDARD_FILES
from shortcut_audit.study.graph import COMPOSITION

QUALITY = study.counterfactuals
NODES = study.nodes
GRAPH = {name: node.causal for name, node in NODES.items()}
INTERVENTIONS = {intervention.key: intervention for intervention in study.interventions}
GENERATORS = {generator.name: generator for generator in study.generators}
LEARNED = {name: generator for name, generator in GENERATORS.items() if generator.kind != "phantom"}
JUDGED = [name for name, node in NODES.items() if node.measure == "judge"]
IMAGE_PARENTS = [name for name, node in NODES.items() if node.image]
FEATURES = {network.name: network for network in QUALITY.features}
STORE = "<study>/counterfactuals/{intervention}/generated/{generator}"
STORES = [
    *expand(STORE, intervention=INTERVENTIONS, generator=GENERATORS),
    *expand(STORE, intervention=COMPOSITION, generator=LEARNED),
]
STANDARD_HASHES = {name: file and sha256(file) for name, file in QUALITY.standards.items()}
# Other weights than the published ones give other numbers, so they give another name too.
STANDARD_NAMES = {
    name: name if not digest or f"-{digest[:8]}." in STANDARD_FILES[name] else f"{name}_custom"
    for name, digest in STANDARD_HASHES.items()
}


def any_of(names):
    """A wildcard constraint, which matches nothing where there is no name."""
    return "|".join(map(re.escape, names)) or "(?!)"


def standard_names(name):
    return [STANDARD_NAMES[name]] if name in STANDARD_NAMES else []


def standard_file(wildcards):
    return QUALITY.standards[wildcards.standard]


def standard_hash(wildcards):
    return STANDARD_HASHES[wildcards.standard]


def intervention_of(wildcards):
    return INTERVENTIONS[wildcards.intervention]


def generator_training(wildcards):
    return LEARNED[wildcards.generator].training


def generator_drawing(wildcards):
    return LEARNED[wildcards.generator].drawing


def generator_fine_tuning(wildcards):
    return LEARNED[wildcards.generator].fine_tuning


def generator_seed(wildcards):
    return seed_for(study.seed, "generator", wildcards.generator)


def finished_generator(wildcards):
    folder = "fine-tuned" if generator_fine_tuning(wildcards) else "generators"
    return f"<study>/models/{folder}/{wildcards.generator}.safetensors"


def stores_of(wildcards):
    return expand(STORE, intervention=wildcards.shift, generator=GENERATORS)


def node_of(wildcards):
    return GRAPH[wildcards.node].model_copy(update={"parents": [], "image": True})


def is_measured(wildcards):
    return wildcards.node not in JUDGED


def reader_recipe(wildcards):
    reader = study.judge if wildcards.role == "judge" else study.predictor
    return NODES[wildcards.node].read_by(reader)


def reader_images(wildcards):
    return images_for(reader_recipe(wildcards))


def reader_weights(wildcards):
    return weights_for(reader_recipe(wildcards))


def reader_seed(wildcards):
    return seed_for(study.seed, wildcards.role, wildcards.node)


def embedder(wildcards):
    return FEATURES.get(wildcards.network) or wildcards.network.removesuffix("_custom")


def embedder_images(wildcards):
    network = FEATURES.get(wildcards.network)
    return images_for(network) if network else "<study>/images.npy"


def embedder_weights(wildcards):
    if network := FEATURES.get(wildcards.network):
        return weights_for(network)
    return f"<study>/models/{embedder(wildcards)}.safetensors"


def judged_stores(wildcards):
    return needed_for("counterfactuals", STORES)
