# A zoo is trained on each shift's source, in shards.


rule train_zoo:
    input:
        samples="<study>/samples.parquet",
        images=member_images,
        weights=member_weights,
    output:
        predictions=directory("<study>/predictions/zoo/{shift}/{member}/shard-{shard}"),
    log:
        "<study>/logs/train_zoo/{shift}/{member}/shard-{shard}.log",
    wildcard_constraints:
        member=any_of(FINETUNED),
    priority: 1
    conda:
        "../../envs/torch.yaml"
    threads: needs.threads("training")
    resources:
        **needs.of("training"),
    params:
        job=job(
            "train_zoo",
            shift=shift_of,
            network=member_network,
            schedule=ZOO.schedule,
            names=shard_runs,
            seed=study.seed,
            device=study.device,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule extract_features:
    input:
        images=member_images,
        weights=member_weights,
    output:
        features="<study>/features/zoo/{member}.npy",
    log:
        "<study>/logs/extract_features/{member}.log",
    wildcard_constraints:
        member=any_of(BACKBONES),
    conda:
        "../../envs/torch.yaml"
    threads: needs.threads("encoding")
    resources:
        **needs.of("encoding"),
    params:
        job=job("extract_features", network=member_network, seed=study.seed, device=study.device),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule encode_texts:
    input:
        samples="<study>/samples.parquet",
        encoder=member_encoder,
    output:
        features="<study>/features/zoo/{member}.npy",
    log:
        "<study>/logs/encode_texts/{member}.log",
    wildcard_constraints:
        member=any_of(ENCODERS),
    conda:
        "../../envs/torch.yaml"
    threads: needs.threads("encoding")
    resources:
        **needs.of("encoding"),
    params:
        job=job("encode_texts", max_tokens=member_tokens, device=study.device),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule train_heads:
    input:
        samples="<study>/samples.parquet",
        features="<study>/features/zoo/{member}.npy",
    output:
        predictions=directory("<study>/predictions/zoo/{shift}/{member}/shard-{shard}"),
    log:
        "<study>/logs/train_heads/{shift}/{member}/shard-{shard}.log",
    wildcard_constraints:
        member=any_of(BACKBONES + ENCODERS),
    conda:
        "../../envs/torch.yaml"
    threads: needs.threads("inference")
    resources:
        **needs.of("inference"),
    params:
        job=job(
            "train_heads",
            shift=shift_of,
            schedule=ZOO.schedule,
            names=shard_runs,
            seed=study.seed,
            device=study.device,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


# It is in no group: Snakemake plans a grouped job in a time quadratic in its inputs.
rule assemble_zoo:
    input:
        samples="<study>/samples.parquet",
        shards=ZOO_SHARDS,
    output:
        zoo=directory("<study>/oodselect/{shift}/zoo"),
    log:
        "<study>/logs/assemble_zoo/{shift}.log",
    conda:
        "../../envs/tables.yaml"
    threads: needs.threads("scores")
    resources:
        **needs.of("scores"),
    params:
        job=job("assemble_zoo", shift=shift_of, settings=ZOO),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule export_zoo:
    input:
        samples="<study>/samples.parquet",
        shards=ZOO_SHARDS,
    output:
        folder=directory("<study>/oodselect/{shift}/predictions"),
    log:
        "<study>/logs/export_zoo/{shift}.log",
    conda:
        "../../envs/tables.yaml"
    threads: needs.threads("scores")
    resources:
        **needs.of("scores"),
    params:
        job=job("export_zoo", shift=shift_of, settings=ZOO),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"
