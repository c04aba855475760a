# Networks that saw real images alone judge the generated ones.


rule train_reader:
    input:
        samples="<study>/samples.parquet",
        images=reader_images,
        weights=reader_weights,
    output:
        checkpoint="<study>/models/{role}s/{node}.safetensors",
        history="<study>/models/{role}s/{node}.history.parquet",
    log:
        "<study>/logs/train_reader/{role}/{node}.log",
    wildcard_constraints:
        role="judge|predictor",
    conda:
        "../../envs/torch.yaml"
    threads: needs.threads("training")
    resources:
        **needs.of("training"),
    params:
        job=job(
            "train_reader",
            name=wildcard("node"),
            node=node_of,
            measured=is_measured,
            recipe=reader_recipe,
            seed=reader_seed,
            device=study.device,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule train_minimality:
    input:
        samples="<study>/samples.parquet",
        images="<study>/images.npy",
    output:
        checkpoint="<study>/models/minimality.safetensors",
    log:
        "<study>/logs/train_minimality.log",
    conda:
        "../../envs/torch.yaml"
    threads: needs.threads("training")
    resources:
        **needs.of("training"),
    params:
        job=job(
            "train_generator",
            generator=QUALITY.minimality_vae,
            graph={},
            seed=seed_for(study.seed, "minimality"),
            device=study.device,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule judge:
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
    conda:
        "../../envs/torch.yaml"
    threads: needs.threads("inference")
    resources:
        **needs.of("inference"),
    params:
        job=job(
            "judge",
            name=wildcard("node"),
            node=node_of,
            interventions=study.interventions,
            split=QUALITY.split,
            device=study.device,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule embed:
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
    conda:
        "../../envs/torch.yaml"
    threads: needs.threads("inference")
    resources:
        **needs.of("inference"),
    params:
        job=job(
            "embed",
            network=embedder,
            interventions=study.interventions,
            split=QUALITY.split,
            device=study.device,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule measure_lpips:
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
    conda:
        "../../envs/torch.yaml"
    threads: needs.threads("inference")
    resources:
        **needs.of("inference"),
    params:
        job=job("measure_lpips", device=study.device),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule score_counterfactuals:
    input:
        samples="<study>/samples.parquet",
        images="<study>/images.npy",
        stores=judged_stores,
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
    conda:
        "../../envs/tables.yaml"
    threads: needs.threads("scores")
    resources:
        **needs.of("scores"),
    params:
        job=job(
            "score_counterfactuals",
            graph=NODES,
            interventions=study.interventions,
            split=QUALITY.split,
            temperatures={name: generator.temperature for name, generator in LEARNED.items()},
            seed=study.seed,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"
