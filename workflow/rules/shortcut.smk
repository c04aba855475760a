# Marker injection: train with a marker at several rates, test with and without it.


rule show_markers:
    input:
        samples="<study>/samples.parquet",
        images=images_for(SMALLEST_MODEL),
    output:
        examples="<study>/shortcut/examples.npy",
    log:
        "<study>/logs/show_markers.log",
    priority: 2  # An invisible marker should stop the run before training does.
    group:
        "samples"
    conda:
        "../../envs/torch.yaml"
    threads: needs.threads("importing")
    resources:
        **needs.of("importing"),
    params:
        job=job("show_markers", markers=study.shortcut.markers, watching=bitmap_hashes),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule inject:
    input:
        samples="<study>/samples.parquet",
    output:
        injection="<study>/shortcut/injections/{rates}.parquet",
    log:
        "<study>/logs/inject/{rates}.log",
    group:
        "samples"
    conda:
        "../../envs/tables.yaml"
    threads: needs.threads("tables")
    resources:
        **needs.of("tables"),
    params:
        job=job("inject", rates=rates_of, marked_class=study.shortcut.marked_class, seed=study.seed),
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
        states="<study>/shortcut/states/{model}/seed-{seed}/{variant}.parquet",
    log:
        "<study>/logs/train_marked/{model}/seed-{seed}/{variant}.log",
    conda:
        "../../envs/torch.yaml"
    threads: needs.threads("training")
    resources:
        **needs.of("training"),
    params:
        job=job(
            "train_marked",
            recipe=model_recipe,
            markers=markers_of,
            marked_class=study.shortcut.marked_class,
            seed=model_seed,
            device=study.device,
            watching=bitmap_hashes,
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
    threads: needs.threads("inference")
    resources:
        **needs.of("inference"),
    params:
        job=job("predict_marked", markers=markers_of, device=study.device, watching=bitmap_hashes),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule map_evidence:
    input:
        checkpoint=rules.train_marked.output.checkpoint,
        samples="<study>/samples.parquet",
        images=model_images,
        masks=rules.draw_anatomy.output.masks,
    output:
        maps=directory("<study>/shortcut/maps/{model}/seed-{seed}/{variant}"),
    log:
        "<study>/logs/map_evidence/{model}/seed-{seed}/{variant}.log",
    conda:
        "../../envs/torch.yaml"
    threads: needs.threads("inference")
    resources:
        **needs.of("inference"),
    params:
        job=job(
            "map_evidence",
            markers=markers_of,
            marked_class=study.shortcut.marked_class,
            device=study.device,
            watching=bitmap_hashes,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule score_shortcut:
    input:
        samples="<study>/samples.parquet",
        predictions=for_runs(rules.predict_marked.output.predictions, SHORTCUT_RUNS),
        maps=for_runs(rules.map_evidence.output.maps, SHORTCUT_RUNS),
        tracks=for_runs(rules.train_marked.output.states, SHORTCUT_RUNS),
    output:
        summary="<study>/shortcut/summary.parquet",
        epochs="<study>/shortcut/epochs.parquet",
        comparisons="<study>/shortcut/comparisons.parquet",
        states="<study>/shortcut/states.parquet",
    log:
        "<study>/logs/score_shortcut.log",
    conda:
        "../../envs/tables.yaml"
    threads: needs.threads("scores")
    resources:
        **needs.of("scores"),
    params:
        job=job(
            "score_shortcut",
            runs=SHORTCUT_RUNS,
            pairs=study.compared,
            marked_class=study.shortcut.marked_class,
            seed=study.seed,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule show_triplets:
    input:
        samples="<study>/samples.parquet",
        images=[images_for(MODELS[run.model]) for run in SHOWN_RUNS],
        predictions=for_runs(rules.predict_marked.output.predictions, SHOWN_RUNS),
        maps=for_runs(rules.map_evidence.output.maps, SHOWN_RUNS),
    output:
        triplets=directory("<study>/shortcut/triplets"),
    log:
        "<study>/logs/show_triplets.log",
    conda:
        "../../envs/torch.yaml"
    threads: needs.threads("importing")
    resources:
        **needs.of("importing"),
    params:
        job=job(
            "show_triplets",
            runs=SHOWN_RUNS,
            pairs=study.compared,
            markers=study.shortcut.markers,
            marked_class=study.shortcut.marked_class,
            watching=bitmap_hashes,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"
