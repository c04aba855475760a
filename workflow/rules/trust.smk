# A shift's counterfactuals are checked before their forecast is believed.


rule train_label_judge:
    input:
        samples="<study>/samples.parquet",
        images=images_for(STRESS.label_judge),
        weights=weights_for(STRESS.label_judge),
    output:
        checkpoint="<study>/models/label-judges/{shift}.safetensors",
        history="<study>/models/label-judges/{shift}.history.parquet",
    log:
        "<study>/logs/train_label_judge/{shift}.log",
    conda:
        "../../envs/torch.yaml"
    threads: needs.threads("training")
    resources:
        **needs.of("training"),
    params:
        job=job(
            "train_label_judge",
            shift=shift_of,
            recipe=STRESS.label_judge,
            seed=seed_for(study.seed, "label judge"),
            device=study.device,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule judge_label:
    input:
        checkpoint=rules.train_label_judge.output.checkpoint,
        samples="<study>/samples.parquet",
        images=images_for(STRESS.label_judge),
        originals="<study>/images.npy",
        stores=stores_of,
    output:
        predictions=directory("<study>/predictions/label-judges/{shift}"),
    log:
        "<study>/logs/judge_label/{shift}.log",
    conda:
        "../../envs/torch.yaml"
    threads: needs.threads("inference")
    resources:
        **needs.of("inference"),
    params:
        job=job(
            "predict_stress",
            shift=shift_of,
            perturbations={},
            seed=study.seed,
            device=study.device,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule find_artefacts:
    input:
        samples="<study>/samples.parquet",
        images="<study>/images.npy",
        stores=stores_of,
    output:
        artefacts="<study>/stress/{shift}/artefacts.parquet",
    log:
        "<study>/logs/find_artefacts/{shift}.log",
    conda:
        "../../envs/torch.yaml"
    threads: needs.threads("inference")
    resources:
        **needs.of("inference"),
    params:
        job=job("find_artefacts", shift=shift_of, seed=study.seed, device=study.device),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule check_generators:
    input:
        samples="<study>/samples.parquet",
        images="<study>/images.npy",
        stores=stores_of,
        quality=rules.score_counterfactuals.output.summary,
        predictions=rules.judge_label.output.predictions,
        artefacts=rules.find_artefacts.output.artefacts,
    output:
        checks="<study>/stress/{shift}/checks.parquet",
    log:
        "<study>/logs/check_generators/{shift}.log",
    group:
        "forecasts"
    conda:
        "../../envs/tables.yaml"
    threads: needs.threads("scores")
    resources:
        **needs.of("scores"),
    params:
        job=job("check_generators", shift=shift_of, graph=GRAPH, seed=study.seed),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"
