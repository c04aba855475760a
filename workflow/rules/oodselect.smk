# A zoo is trained on each shift's source, and subsets of the target are searched.


rule train_zoo:
    input:
        samples="<study>/samples.parquet",
        images=[images_for(network) for network in ZOO.networks],
        weights=[weights_for(network) for network in ZOO.networks if network.pretrained],
    output:
        predictions=directory("<study>/predictions/zoo/{shift}/shard-{shard}"),
    log:
        "<study>/logs/train_zoo/{shift}/shard-{shard}.log",
    priority: 1
    conda:
        "../../envs/torch.yaml"
    params:
        job=job(
            "train_zoo",
            shift=shift_of,
            recipe=ZOO.recipe,
            numbers=shard_runs,
            seed=study.seed,
            device=study.device,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule assemble_zoo:
    input:
        samples="<study>/samples.parquet",
        predictions=expand(
            rules.train_zoo.output.predictions, shard=range(len(ZOO.shards)), allow_missing=True
        ),
    output:
        zoo=directory("<study>/oodselect/{shift}/zoo"),
    log:
        "<study>/logs/assemble_zoo/{shift}.log",
    conda:
        "../../envs/tables.yaml"
    params:
        job=job("assemble_zoo", shift=shift_of, settings=ZOO, seed=study.seed),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule select_subsets:
    input:
        zoo=rules.assemble_zoo.output.zoo,
    output:
        summary="<study>/oodselect/{shift}/summary.parquet",
        trials="<study>/oodselect/{shift}/trials.parquet",
        subsets="<study>/oodselect/{shift}/subsets.parquet",
        accuracies="<study>/oodselect/{shift}/accuracies.parquet",
        selections=directory("<study>/oodselect/{shift}/selections"),
    log:
        "<study>/logs/select_subsets/{shift}.log",
    conda:
        "../../envs/tables.yaml"
    params:
        job=job(
            "select_subsets",
            dataset=study.name,
            shift=wildcard("shift"),
            search=study.oodselect.search,
            seed=study.seed,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"
