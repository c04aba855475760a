# Networks that steered no explanation say what it shows.


rule read_explanations:
    input:
        samples="<study>/samples.parquet",
        images="<study>/images.npy",
        cases=rules.choose_cases.output.cases,
        generated=EXPLAINED,
        checkpoints=list(map(checkpoint_of, PLAN.readings)),
        own_images=list(map(pixels_of, PLAN.readings)),
    output:
        predictions=directory("<study>/predictions/explanations"),
        features=directory("<study>/explanations/oracle_features"),
    log:
        "<study>/logs/read_explanations.log",
    conda:
        "../../envs/torch.yaml"
    threads: needs.threads("inference")
    resources:
        **needs.of("inference"),
    params:
        job=job("read_explanations", plan=PLAN, seed=study.seed, device=study.device, **PLANTING),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule perceive_explanations:
    input:
        weights=embedder_weights,
        samples="<study>/samples.parquet",
        images="<study>/images.npy",
        own_images=embedder_images,
        cases=rules.choose_cases.output.cases,
        generated=EXPLAINED,
    output:
        features=directory(PERCEIVED),
    log:
        "<study>/logs/perceive_explanations/{network}.log",
    wildcard_constraints:
        network=any_of([*FEATURES, *STANDARD_NAMES.values()]),
    conda:
        "../../envs/torch.yaml"
    threads: needs.threads("inference")
    resources:
        **needs.of("inference"),
    params:
        job=job("perceive_explanations", network=embedder, device=study.device, **PLANTING),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule score_explanations:
    input:
        samples="<study>/samples.parquet",
        cases=rules.choose_cases.output.cases,
        originals=rules.choose_cases.output.originals,
        marker_masks=rules.choose_cases.output.marker_masks,
        anatomy=rules.draw_anatomy.output.masks,
        generated=EXPLAINED,
        predictions=rules.read_explanations.output.predictions,
        oracle_features=rules.read_explanations.output.features,
        features=expand(PERCEIVED, network=[*FEATURES, *standard_names("inception")]),
        distances=expand(PERCEIVED, network=standard_names("lpips")),
    output:
        summary="<study>/explanations/summary.parquet",
        explanations="<study>/explanations/explanations.parquet",
        maps="<study>/explanations/maps.npy",
        map_keys="<study>/explanations/maps.parquet",
    log:
        "<study>/logs/score_explanations.log",
    conda:
        "../../envs/tables.yaml"
    threads: needs.threads("scores")
    resources:
        **needs.of("scores"),
    params:
        job=job("score_explanations", plan=PLAN, marker=PLANTED and PLANTED.name, seed=study.seed),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"
