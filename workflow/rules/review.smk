# Each model meets the test images as they are and under edits, and gets its verdicts.


rule redraw:
    input:
        samples="<study>/samples.parquet",
        images="<study>/images.npy",
        judge_images=images_for(study.judge),
        judge_weights=weights_for(study.judge),
        label_images=images_for(STRESS.label_judge),
        label_weights=weights_for(STRESS.label_judge),
    output:
        folder=directory("<study>/review/redrawn/{attribute}/fold-{fold}"),
    log:
        "<study>/logs/redraw/{attribute}/{fold}.log",
    priority: 1
    conda:
        "../../envs/torch.yaml"
    threads: needs.threads("training")
    resources:
        **needs.of("training"),
    params:
        job=job(
            "redraw",
            redrawing=redrawing_of,
            fold=wildcard("fold"),
            generator=REVIEW.generator,
            judge=study.judge,
            label_judge=STRESS.label_judge,
            seed=redraw_seed,
            device=study.device,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule check_redrawn:
    input:
        samples="<study>/samples.parquet",
        redrawn=REDRAWN,
    output:
        checks="<study>/review/checks.parquet",
    log:
        "<study>/logs/check_redrawn.log",
    conda:
        "../../envs/tables.yaml"
    threads: needs.threads("tables")
    resources:
        **needs.of("tables"),
    params:
        job=job("check_redrawn", redrawings=REDRAWINGS, seed=study.seed),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule predict_tested:
    input:
        checkpoint=reviewed_checkpoint,
        samples="<study>/samples.parquet",
        images=model_images,
    output:
        predictions=directory("<study>/predictions/review/{model}/real"),
        features="<study>/features/review/{model}.npy",
    log:
        "<study>/logs/predict_tested/{model}.log",
    wildcard_constraints:
        model=any_of(RUNNABLE),
    conda:
        "../../envs/torch.yaml"
    threads: needs.threads("inference")
    resources:
        **needs.of("inference"),
    params:
        job=job("predict_tested", device=study.device),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule predict_edited:
    input:
        checkpoint=reviewed_checkpoint,
        samples="<study>/samples.parquet",
        images=model_images,
        originals="<study>/images.npy",
        redrawn=REDRAWN,
    output:
        predictions=directory("<study>/predictions/review/{model}/edited"),
        examples=directory("<study>/review/{model}/examples"),
    log:
        "<study>/logs/predict_edited/{model}.log",
    conda:
        "../../envs/torch.yaml"
    threads: needs.threads("inference")
    resources:
        **needs.of("inference"),
    params:
        job=job(
            "predict_edited",
            markers=study.shortcut.markers,
            perturbations=STRESS.perturbations.tests,
            count=REVIEW.images,
            seed=study.seed,
            device=study.device,
            watching=bitmap_hashes,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule find_met:
    input:
        samples="<study>/samples.parquet",
    output:
        leaks="<study>/review/{model}/leaks.parquet",
    log:
        "<study>/logs/find_met/{model}.log",
    conda:
        "../../envs/tables.yaml"
    threads: needs.threads("tables")
    resources:
        **needs.of("tables"),
    params:
        job=job(
            "find_met", source=study.dataset.source, training=training_of, watching=training_hash
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule score_review:
    input:
        samples="<study>/samples.parquet",
        checks=rules.check_redrawn.output.checks,
        predictions="<study>/predictions/review/{model}/real",
        leaks=leaks_of,
        features=if_runnable("<study>/features/review/{model}.npy"),
        edits=if_runnable("<study>/predictions/review/{model}/edited"),
    output:
        summary="<study>/review/{model}/summary.parquet",
        findings="<study>/review/{model}/findings.parquet",
        unexamined="<study>/review/{model}/unexamined.parquet",
    log:
        "<study>/logs/score_review/{model}.log",
    conda:
        "../../envs/tables.yaml"
    threads: needs.threads("scores")
    resources:
        **needs.of("scores"),
    params:
        job=job(
            "score_review",
            model=wildcard("model"),
            threshold=model_threshold,
            settings=REVIEW,
            tests=EDITS,
            redrawings=REDRAWINGS,
            targets=study.targets,
            limits=study.limits,
            requirements=study.requirements,
            seed=study.seed,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"
