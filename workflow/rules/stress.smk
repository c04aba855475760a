# Models trained on a shift's source meet its counterfactuals, and its real target.


rule train_on_source:
    input:
        samples="<study>/samples.parquet",
        images=model_images,
        weights=model_weights,
    output:
        checkpoint=SOURCE_CHECKPOINT,
        history="<study>/models/stress/{shift}/{model}/seed-{seed}.history.parquet",
    log:
        "<study>/logs/train_on_source/{shift}/{model}/seed-{seed}.log",
    conda:
        "../../envs/torch.yaml"
    threads: needs.threads("training")
    resources:
        **needs.of("training"),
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
        checkpoint=source_checkpoint,
        samples="<study>/samples.parquet",
        images=model_images,
        originals="<study>/images.npy",
        stores=stores_of,
    output:
        predictions=directory("<study>/predictions/stress/{shift}/{model}/seed-{seed}"),
        features=directory("<study>/stress/{shift}/features/{model}/seed-{seed}"),
    log:
        "<study>/logs/predict_stress/{shift}/{model}/seed-{seed}.log",
    conda:
        "../../envs/torch.yaml"
    threads: needs.threads("inference")
    resources:
        **needs.of("inference"),
    params:
        job=job(
            "predict_stress",
            shift=shift_of,
            perturbations=STRESS.perturbations.tests,
            seed=study.seed,
            device=study.device,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule score_stress:
    input:
        samples="<study>/samples.parquet",
        checks=rules.check_generators.output.checks,
        realism="<study>/stress/{shift}/realism.parquet",
        predictions=of_each_run(rules.predict_stress.output.predictions),
    output:
        summary="<study>/stress/{shift}/summary.parquet",
        prevalence="<study>/stress/{shift}/prevalence.parquet",
        thresholds="<study>/stress/{shift}/thresholds.parquet",
        flips="<study>/stress/{shift}/flips.parquet",
        changes="<study>/stress/{shift}/changes.parquet",
    log:
        "<study>/logs/score_stress/{shift}.log",
    group:
        "forecasts"
    conda:
        "../../envs/tables.yaml"
    threads: needs.threads("scores")
    resources:
        **needs.of("scores"),
    params:
        job=job(
            "score_stress",
            shift=shift_of,
            runs=MODEL_RUNS,
            generators=list(GENERATORS),
            perturbations=list(STRESS.perturbations.tests),
            fpr=STRESS.fpr,
            declared=THRESHOLDS,
            drop=STRESS.prevalence_drop,
            seed=study.seed,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule compare_features:
    input:
        samples="<study>/samples.parquet",
        features=of_each_run(rules.predict_stress.output.features),
    output:
        realism="<study>/stress/{shift}/realism.parquet",
        components="<study>/stress/{shift}/components.parquet",
    log:
        "<study>/logs/compare_features/{shift}.log",
    group:
        "forecasts"
    conda:
        "../../envs/tables.yaml"
    threads: needs.threads("scores")
    resources:
        **needs.of("scores"),
    params:
        job=job(
            "compare_features",
            shift=shift_of,
            runs=MODEL_RUNS,
            generators=list(GENERATORS),
            seed=study.seed,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule compare_forecasts:
    input:
        changes=expand(rules.score_stress.output.changes, shift=SHIFTS),
    output:
        summary="<study>/stress/agreement.parquet",
    log:
        "<study>/logs/compare_forecasts.log",
    group:
        "closing"
    conda:
        "../../envs/tables.yaml"
    threads: needs.threads("tables")
    resources:
        **needs.of("tables"),
    params:
        job=job("compare_forecasts"),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"
