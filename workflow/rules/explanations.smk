# Classifiers steer a diffusion model towards other classes, and oracles judge what it draws.


rule train_diffusion:
    input:
        samples="<study>/samples.parquet",
        images="<study>/images.npy",
    output:
        checkpoint="<study>/models/diffusion.safetensors",
    log:
        "<study>/logs/train_diffusion.log",
    priority: 1
    conda:
        "../../envs/torch.yaml"
    threads: needs.threads("training")
    resources:
        **needs.of("training"),
    params:
        job=job(
            "train_diffusion",
            generator=EXPLAINING.diffusion.generator,
            marker=PLANTED,
            seed=seed_for(study.seed, "diffusion"),
            device=study.device,
            watching=PLANTED_HASH,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule train_bystander:
    input:
        samples="<study>/samples.parquet",
        images=bystander_images,
        weights=bystander_weights,
    output:
        checkpoint=BYSTANDER,
        history="<study>/models/explanations/{bystander}.history.parquet",
    log:
        "<study>/logs/train_bystander/{bystander}.log",
    wildcard_constraints:
        bystander=any_of(BYSTANDERS),
    conda:
        "../../envs/torch.yaml"
    threads: needs.threads("training")
    resources:
        **needs.of("training"),
    params:
        job=job(
            "train_on_source",
            shift=None,
            recipe=bystander_recipe,
            seed=bystander_seed,
            device=study.device,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule choose_cases:
    input:
        samples="<study>/samples.parquet",
        images="<study>/images.npy",
    output:
        cases="<study>/explanations/cases.parquet",
        originals="<study>/explanations/originals.npy",
        marker_masks="<study>/explanations/marker_masks.npy",
    log:
        "<study>/logs/choose_cases.log",
    conda:
        "../../envs/torch.yaml"
    threads: needs.threads("inference")
    resources:
        **needs.of("inference"),
    params:
        job=job(
            "choose_cases",
            pairs=EXPLAINING.pairs,
            count=EXPLAINING.images,
            draws=EXPLAINING.draws,
            split=EXPLAINING.split,
            device=study.device,
            **PLANTING,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule explain:
    input:
        samples="<study>/samples.parquet",
        images="<study>/images.npy",
        cases=rules.choose_cases.output.cases,
        diffusion=DIFFUSION,
        checkpoints=steering_checkpoints,
        own_images=steering_images,
    output:
        generated="<study>/explanations/generated/{run}.npy",
    log:
        "<study>/logs/explain/{run}.log",
    wildcard_constraints:
        run=any_of(SAMPLER_RUNS),
    conda:
        "../../envs/torch.yaml"
    threads: needs.threads("training")
    resources:
        **needs.of("training"),
    params:
        job=job(
            "explain",
            run=sampler_run,
            sampling=EXPLAINING.sampling,
            seed=study.seed,
            device=study.device,
            **PLANTING,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"
