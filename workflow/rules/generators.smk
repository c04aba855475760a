# Generators learn from training images, and then draw held-out ones under each intervention.
PREDICTED = [name for name, node in NODES.items() if node.image and node.measure == "judge"]
ATTRIBUTE_CLASSIFIERS = {
    (role, name): node.read_by(getattr(study, role))
    for role in ("judge", "predictor")
    for name, node in NODES.items()
}
# A step loads a generator's checkpoint with these settings.
LOADED_GENERATOR = {
    "inference": per("generator", of=LEARNED, pick="inference"),
    "device": study.device,
}


use rule _importing as fit_graph with:
    input:
        samples="<study>/samples.parquet",
    output:
        causal_model="<study>/models/graph.safetensors",
    log:
        "<study>/logs/fit_graph.log",
    group:
        "samples"
    params:
        job=job("generators.fit_graph", graph=GRAPH, seed=study.seed),


use rule _training as train_generator with:
    input:
        samples="<study>/samples.parquet",
        images="<study>/images.npy",
    output:
        checkpoint="<study>/models/generators/{generator}.safetensors",
    log:
        "<study>/logs/train_generator/{generator}.log",
    priority: 1  # The longest jobs start first.
    params:
        job=job(
            "generators.train_generator",
            generator=per("generator", of=LEARNED, pick="training"),
            graph=GRAPH,
            seed=seed_of("generator", wildcard("generator")),
            device=study.device,
        ),


use rule _training as train_reader with:
    input:
        samples="<study>/samples.parquet",
        images=per("role", "node", of=ATTRIBUTE_CLASSIFIERS, pick=images_for),
        weights=per("role", "node", of=ATTRIBUTE_CLASSIFIERS, pick=weights_for),
    output:
        checkpoint="<study>/models/{role}s/{node}.safetensors",
        history="<study>/models/{role}s/{node}.history.parquet",
    log:
        "<study>/logs/train_reader/{role}/{node}.log",
    wildcard_constraints:
        role="judge|predictor",
    params:
        job=job(
            "generators.train_node_classifier",
            name=wildcard("node"),
            node=node_of,
            config=per("role", "node", of=ATTRIBUTE_CLASSIFIERS),
            seed=seed_of(wildcard("role"), wildcard("node")),
            device=study.device,
        ),


use rule _training as fine_tune with:
    input:
        **parts("generator", checkpoint=rules.train_generator.output.checkpoint),
        causal_model=rules.fit_graph.output.causal_model,
        predictors=expand("<study>/models/predictors/{node}.safetensors", node=PREDICTED),
        samples="<study>/samples.parquet",
        images="<study>/images.npy",
    output:
        tuned="<study>/models/fine-tuned/{generator}.safetensors",
    log:
        "<study>/logs/fine_tune/{generator}.log",
    priority: 1
    params:
        job=job(
            "generators.fine_tune",
            settings=per("generator", of=LEARNED, pick="fine_tuning"),
            generator=LOADED_GENERATOR,
            seed=seed_of("generator", wildcard("generator")),
        ),


use rule _inference as generate with:
    input:
        **parts("generator", checkpoint=final_generator),
        causal_model=rules.fit_graph.output.causal_model,
        samples="<study>/samples.parquet",
        images="<study>/images.npy",
    output:
        store=directory(STORE),
    log:
        "<study>/logs/generate/{intervention}/{generator}.log",
    wildcard_constraints:
        intervention=any_of(INTERVENTIONS),
        generator=any_of(LEARNED),
    params:
        job=job(
            "generators.generate",
            intervention=per("intervention", of=INTERVENTIONS),
            generator=LOADED_GENERATOR,
            split=study.counterfactuals.split,
            cycled=study.counterfactuals.reversibility_images,
            seed=study.seed,
        ),


use rule _inference as compose with:
    input:
        **parts("generator", checkpoint=final_generator),
        samples="<study>/samples.parquet",
        images="<study>/images.npy",
    output:
        store=directory(STORE),
    log:
        "<study>/logs/compose/{intervention}/{generator}.log",
    wildcard_constraints:
        intervention=COMPOSITION,
    params:
        job=job(
            "generators.compose",
            graph=GRAPH,
            generator=LOADED_GENERATOR,
            split=study.counterfactuals.split,
            cycled=study.counterfactuals.composition_images,
        ),


use rule _importing as render_truth with:
    input:
        causal_model=rules.fit_graph.output.causal_model,
        samples="<study>/samples.parquet",
        images="<study>/images.npy",
    output:
        store=directory(STORE),
    log:
        "<study>/logs/render_truth/{intervention}/{generator}.log",
    wildcard_constraints:
        intervention=any_of(INTERVENTIONS),
        generator=any_of(name for name in GENERATORS if name not in LEARNED),
    params:
        job=job(
            "generators.render_truth",
            intervention=per("intervention", of=INTERVENTIONS),
            split=study.counterfactuals.split,
            phantom=study.dataset.phantom,
            pixels=study.dataset.pixels,
            seed=study.seed,
        ),
