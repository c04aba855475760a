# A user's own model is tried before any audit believes it.


rule prepare_images:
    input:
        files=rules.decode.output.files,
        note=preprocessing_note,
    output:
        images="<study>/data/prepared/{preprocessing}.npy",
        zooms="<study>/data/prepared/{preprocessing}.zooms.npy",
    log:
        "<study>/logs/prepare_images/{preprocessing}.log",
    wildcard_constraints:
        preprocessing="[0-9a-f]+",
    priority: 2
    conda:
        "../../envs/torch.yaml"
    threads: needs.threads("decoding")
    resources:
        **needs.of("decoding"),
    params:
        job=job(
            "prepare_images",
            preprocessing=preprocessing_of,
            source=study.dataset.source,
            pixels=study.dataset.pixels,
            watching=preprocessing_hashes,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule import_model:
    input:
        samples="<study>/samples.parquet",
        files=rules.decode.output.files,
        images=model_images,
        zooms=model_zooms,
        fetched=fetched_for,
    output:
        checkpoint=FINISHED_CHECKPOINT,
        known="<study>/review/{model}/known.parquet",
    log:
        "<study>/logs/import_model/{model}.log",
    wildcard_constraints:
        model=any_of(set(FINISHED) - set(TABLES)),
    priority: 2
    conda:
        "../../envs/torch.yaml"
    threads: needs.threads("inference")
    resources:
        **needs.of("inference"),
    params:
        job=job(
            "import_model",
            model=definition_of,
            source=study.dataset.source,
            pixels=study.dataset.pixels,
            device=study.device,
            watching=model_hashes,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule import_predictions:
    input:
        samples="<study>/samples.parquet",
    output:
        predictions=directory("<study>/predictions/review/{model}/real"),
        known="<study>/review/{model}/known.parquet",
    log:
        "<study>/logs/import_predictions/{model}.log",
    wildcard_constraints:
        model=any_of(TABLES),
    priority: 2
    conda:
        "../../envs/tables.yaml"
    threads: needs.threads("importing")
    resources:
        **needs.of("importing"),
    params:
        job=job(
            "import_predictions",
            model=definition_of,
            source=study.dataset.source,
            watching=model_hashes,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"
