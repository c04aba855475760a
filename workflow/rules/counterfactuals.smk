# Networks that saw real images alone judge the generated ones.
JUDGED = [name for name, node in NODES.items() if node.measure == "judge"]


use rule _training as train_minimality with:
    input:
        samples="<study>/samples.parquet",
        images="<study>/images.npy",
    output:
        checkpoint="<study>/models/minimality.safetensors",
    log:
        "<study>/logs/train_minimality.log",
    params:
        job=job(
            "generators.train_generator",
            generator=study.counterfactuals.minimality_vae,
            graph={},
            seed=seed_for(study.seed, "minimality"),
            device=study.device,
        ),


use rule _inference as judge with:
    input:
        checkpoint="<study>/models/judges/{node}.safetensors",
        samples="<study>/samples.parquet",
        images=images_for(study.judge),
        originals="<study>/images.npy",
        stores=STORES,
    output:
        predictions=directory("<study>/predictions/judges/{node}"),
        features=directory("<study>/features/judges/{node}"),
    log:
        "<study>/logs/judge/{node}.log",
    params:
        job=job(
            "counterfactuals.classify_attribute",
            name=wildcard("node"),
            node=node_of,
            interventions=study.interventions,
            split=study.counterfactuals.split,
            device=study.device,
        ),


use rule _inference as embed with:
    input:
        weights=embedder_weights,
        samples="<study>/samples.parquet",
        images=embedder_images,
        originals="<study>/images.npy",
        stores=STORES,
    output:
        features=directory("<study>/features/{network}"),
    log:
        "<study>/logs/embed/{network}.log",
    wildcard_constraints:
        network=any_of(["minimality", *FEATURES, *standard_names("inception")]),
    params:
        job=job(
            "counterfactuals.embed",
            network=embedder,
            interventions=study.interventions,
            split=study.counterfactuals.split,
            device=study.device,
        ),


use rule _inference as measure_lpips with:
    input:
        weights="<study>/models/lpips.safetensors",
        images="<study>/images.npy",
        stores=STORES,
    output:
        distances=directory("<study>/features/{network}"),
    log:
        "<study>/logs/measure_lpips/{network}.log",
    wildcard_constraints:
        network=any_of(standard_names("lpips")),
    params:
        job=job("counterfactuals.measure_lpips", device=study.device),


use rule _scores as score_counterfactuals with:
    input:
        samples="<study>/samples.parquet",
        images="<study>/images.npy",
        stores=if_possible("counterfactuals", STORES),
        predictions=expand(rules.judge.output.predictions, node=JUDGED),
        judge_features=expand(rules.judge.output.features, node=JUDGED),
        features=expand(
            "<study>/features/{network}", network=[*FEATURES, *standard_names("inception")]
        ),
        latents="<study>/features/minimality",
        distances=expand("<study>/features/{network}", network=standard_names("lpips")),
    output:
        summary="<study>/counterfactuals/summary.parquet",
    log:
        "<study>/logs/score_counterfactuals.log",
    params:
        job=job(
            "counterfactuals.score_counterfactuals",
            graph=NODES,
            interventions=study.interventions,
            split=study.counterfactuals.split,
            temperatures={name: generator.temperature for name, generator in LEARNED.items()},
            seed=study.seed,
        ),


rule counterfactuals:
    input:
        if_possible("counterfactuals", []),
        rules.score_counterfactuals.output,
        rules.samples.input,
