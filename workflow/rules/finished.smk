# A user's own model is tried before any audit believes it.


rule import_model:
    input:
        samples="<study>/samples.parquet",
        images=model_images,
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
        job=job("import_model", model=definition_of, device=study.device, watching=model_hashes),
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
