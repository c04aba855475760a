# Models trained on a shift's source meet its counterfactuals, and its real target.


rule train_on_source:
    input:
        samples="<study>/samples.parquet",
        images=model_images,
        weights=model_weights,
    output:
        checkpoint="<study>/models/stress/{shift}/{model}/seed-{seed}.safetensors",
        history="<study>/models/stress/{shift}/{model}/seed-{seed}.history.parquet",
    log:
        "<study>/logs/train_on_source/{shift}/{model}/seed-{seed}.log",
    conda:
        "../../envs/torch.yaml"
    params:
        job=job(
            "train_on_source",
            shift=shift_of,
            recipe=model_recipe,
            seed=model_seed,
            device=study.device,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule predict_stress:
    input:
        checkpoint=rules.train_on_source.output.checkpoint,
        samples="<study>/samples.parquet",
        images=model_images,
        originals="<study>/images.npy",
        stores=stores_of,
    output:
        predictions=directory("<study>/predictions/stress/{shift}/{model}/seed-{seed}"),
    log:
        "<study>/logs/predict_stress/{shift}/{model}/seed-{seed}.log",
    conda:
        "../../envs/torch.yaml"
    params:
        job=job(
            "predict_stress",
            shift=shift_of,
            device=study.device,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule score_stress:
    input:
        samples="<study>/samples.parquet",
        predictions=[
            rules.predict_stress.output.predictions.format(shift="{shift}", **run)
            for run in MODEL_RUNS
        ],
    output:
        summary="<study>/stress/{shift}/summary.parquet",
    log:
        "<study>/logs/score_stress/{shift}.log",
    conda:
        "../../envs/tables.yaml"
    params:
        job=job(
            "score_stress",
            shift=shift_of,
            runs=MODEL_RUNS,
            generators=list(GENERATORS),
            seed=study.seed,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"
