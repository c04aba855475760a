# Networks that saw real images alone judge the generated ones.
from shortcut_audit.models.perceptual_config import CLASSIFIER_FEATURES

EMBEDDERS = [*FEATURES, *standard_names("inception")]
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
        network=any_of(["minimality", *EMBEDDERS]),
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
        **parts(
            "evidence",
            samples="<study>/samples.parquet",
            images="<study>/images.npy",
            latents="<study>/features/minimality",
        ),
        **parts(
            "evidence/predictions",
            **{node: rules.judge.output.predictions.format(node=node) for node in JUDGED},
        ),
        **parts(
            "evidence/features",
            **{CLASSIFIER_FEATURES: expand(rules.judge.output.features, node=JUDGED)},
            **{name: f"<study>/features/{name}" for name in EMBEDDERS},
        ),
        **parts(
            "evidence/distances",
            **{name: f"<study>/features/{name}" for name in standard_names("lpips")},
        ),
        stores=if_possible("counterfactuals", STORES),
    output:
        summary="<study>/counterfactuals/summary.parquet",
    log:
        "<study>/logs/score_counterfactuals.log",
    params:
        job=job(
            "counterfactuals.score_counterfactuals",
            evidence={
                "graph": NODES,
                "interventions": study.interventions,
                "split": study.counterfactuals.split,
                "seed": study.seed,
            },
            temperatures={name: generator.temperature for name, generator in LEARNED.items()},
        ),


rule counterfactuals:
    input:
        if_possible("counterfactuals", []),
        rules.score_counterfactuals.output,
        rules.samples.input,
