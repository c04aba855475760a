# Metadata and image files become samples and one array.


rule harmonise:
    output:
        rows="<study>/data/rows.parquet",
        tables="<study>/data/tables.parquet",
    log:
        "<study>/logs/harmonise.log",
    conda:
        "../../envs/tables.yaml"
    threads: needs.threads("decoding")
    resources:
        **needs.of("decoding"),
    params:
        job=job(
            "harmonise",
            source=study.dataset.source,
            needs_images=study.needs_images,
            watching=dataset_watch.revision,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule decode:
    input:
        rows=rules.harmonise.output.rows,
    output:
        images=IMAGES,
        files="<study>/data/files.parquet",
        excluded="<study>/excluded.parquet",
    log:
        "<study>/logs/decode.log",
    conda:
        "../../envs/tables.yaml"
    threads: needs.threads("decoding")
    resources:
        **needs.of("decoding"),
    params:
        job=job(
            "decode",
            source=study.dataset.source,
            pixels=study.dataset.pixels,
            needs_images=study.needs_images,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule find_duplicates:
    input:
        rows=rules.harmonise.output.rows,
        files=rules.decode.output.files,
        images=IMAGES,
    output:
        duplicates="<study>/checks/duplicates.parquet",
    log:
        "<study>/logs/find_duplicates.log",
    group:
        "samples"
    conda:
        "../../envs/tables.yaml"
    threads: needs.threads("tables")
    resources:
        **needs.of("tables"),
    params:
        job=job("find_duplicates"),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule split:
    input:
        rows=rules.harmonise.output.rows,
        files=rules.decode.output.files,
        duplicates=rules.find_duplicates.output.duplicates,
    output:
        samples="<study>/samples.parquet",
        leaks="<study>/checks/leaks.parquet",
    log:
        "<study>/logs/split.log",
    group:
        "samples"
    conda:
        "../../envs/tables.yaml"
    threads: needs.threads("tables")
    resources:
        **needs.of("tables"),
    params:
        job=job("split", shares=study.dataset.split, seed=study.seed),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule describe_samples:
    input:
        rows=rules.harmonise.output.rows,
        files=rules.decode.output.files,
        samples="<study>/samples.parquet",
    output:
        labels="<study>/checks/labels.parquet",
        losses="<study>/checks/losses.parquet",
        summary="<study>/checks/summary.parquet",
    log:
        "<study>/logs/describe_samples.log",
    group:
        "samples"
    conda:
        "../../envs/tables.yaml"
    threads: needs.threads("scores")
    resources:
        **needs.of("scores"),
    params:
        job=job(
            "describe_samples",
            source=study.dataset.source,
            categorical=study.review.categorical,
            seed=study.seed,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule draw_anatomy:
    input:
        samples="<study>/samples.parquet",
    output:
        masks="<study>/masks.npy",
        files="<study>/data/anatomy/files.parquet",
    log:
        "<study>/logs/draw_anatomy.log",
    conda:
        "../../envs/tables.yaml"
    threads: needs.threads("scores")
    resources:
        **needs.of("scores"),
    params:
        job=job(
            "draw_anatomy",
            source=study.dataset.source,
            pixels=study.dataset.pixels,
            anatomy=study.dataset.anatomy,
            watching=anatomy_watch.revision,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule decode_again:
    input:
        files=rules.decode.output.files,
    output:
        images="<study>/data/images-{size}.npy",
    log:
        "<study>/logs/decode_again/{size}.log",
    conda:
        "../../envs/tables.yaml"
    threads: needs.threads("decoding")
    resources:
        **needs.of("decoding"),
    params:
        job=job(
            "decode_again",
            source=study.dataset.source,
            pixels=study.dataset.pixels,
            size=wildcard("size"),
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"
