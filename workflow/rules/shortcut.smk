# Marker injection: train with a marker at several rates, test with and without it.


rule inject:
    input:
        samples="<study>/samples.parquet",
    output:
        injection="<study>/shortcut/injections/p{inject_p}.parquet",
    log:
        "<study>/logs/inject/p{inject_p}.log",
    conda:
        "../../envs/tables.yaml"
    params:
        job=job(
            "inject",
            inject_p=wildcard("inject_p"),
            marked_class=study.shortcut.marked_class,
            seed=study.seed,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule train_marked:
    input:
        samples="<study>/samples.parquet",
        images=model_images,
        injection=injection_of,
        weights=model_weights,
    output:
        checkpoint="<study>/models/shortcut/{model}/seed-{seed}/{variant}.safetensors",
        history="<study>/models/shortcut/{model}/seed-{seed}/{variant}.history.parquet",
    log:
        "<study>/logs/train_marked/{model}/seed-{seed}/{variant}.log",
    conda:
        "../../envs/torch.yaml"
    params:
        job=job(
            "train_marked",
            recipe=model_recipe,
            marker=trained_marker,
            seed=model_seed,
            device=study.device,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule predict_marked:
    input:
        checkpoint=rules.train_marked.output.checkpoint,
        samples="<study>/samples.parquet",
        images=model_images,
    output:
        predictions=directory("<study>/predictions/shortcut/{model}/seed-{seed}/{variant}"),
    log:
        "<study>/logs/predict_marked/{model}/seed-{seed}/{variant}.log",
    conda:
        "../../envs/torch.yaml"
    params:
        job=job("predict_marked", markers=tested_markers, device=study.device),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule score_shortcut:
    input:
        samples="<study>/samples.parquet",
        predictions=[
            rules.predict_marked.output.predictions.format(**keys, variant=variant)
            for keys, variant in SHORTCUT_RUNS
        ],
    output:
        summary="<study>/shortcut/summary.parquet",
    log:
        "<study>/logs/score_shortcut.log",
    conda:
        "../../envs/tables.yaml"
    params:
        job=job(
            "score_shortcut",
            runs=[keys for keys, _ in SHORTCUT_RUNS],
            marked_class=study.shortcut.marked_class,
            seed=study.seed,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule show_markers:
    input:
        samples="<study>/samples.parquet",
        images="<study>/images.npy",
    output:
        examples="<study>/shortcut/examples.npy",
    log:
        "<study>/logs/show_markers.log",
    conda:
        "../../envs/torch.yaml"
    params:
        job=job("show_markers", markers=study.shortcut.markers),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"
