# Generators redraw source images as the target, and a judge says whether they succeeded.


rule train_generator:
    input:
        samples="<study>/samples.parquet",
        images="<study>/images.npy",
    output:
        checkpoint="<study>/models/generators/{generator}.safetensors",
    log:
        "<study>/logs/train_generator/{generator}.log",
    priority: 1  # The longest job starts first.
    conda:
        "../../envs/torch.yaml"
    params:
        job=job("train_generator", generator=generator_of, seed=generator_seed, device=study.device),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule generate:
    input:
        checkpoint=rules.train_generator.output.checkpoint,
        samples="<study>/samples.parquet",
        images="<study>/images.npy",
    output:
        store=directory("<study>/counterfactuals/{shift}/generated/{generator}"),
    log:
        "<study>/logs/generate/{shift}/{generator}.log",
    wildcard_constraints:
        generator=generators_of_kind("vae"),
    conda:
        "../../envs/torch.yaml"
    params:
        job=job("generate", shift=shift_of, seed=study.seed, device=study.device),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule render_truth:
    input:
        samples="<study>/samples.parquet",
        images="<study>/images.npy",
    output:
        store=directory("<study>/counterfactuals/{shift}/generated/{generator}"),
    log:
        "<study>/logs/render_truth/{shift}/{generator}.log",
    wildcard_constraints:
        generator=generators_of_kind("phantom"),
    conda:
        "../../envs/tables.yaml"
    params:
        job=job(
            "render_truth",
            shift=shift_of,
            phantom=study.dataset.phantom,
            pixels=study.dataset.pixels,
            seed=study.seed,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule train_judge:
    input:
        samples="<study>/samples.parquet",
        images=images_for(study.judge),
        weights=weights_for(study.judge),
    output:
        checkpoint="<study>/models/judges/{shift}.safetensors",
        history="<study>/models/judges/{shift}.history.parquet",
    log:
        "<study>/logs/train_judge/{shift}.log",
    conda:
        "../../envs/torch.yaml"
    params:
        job=job(
            "train_on_shift",
            role="judge",
            shift=shift_of,
            recipe=study.judge,
            seed=judge_seed,
            device=study.device,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule judge_counterfactuals:
    input:
        checkpoint=rules.train_judge.output.checkpoint,
        samples="<study>/samples.parquet",
        images=images_for(study.judge),
        originals="<study>/images.npy",
        stores=stores_of,
    output:
        predictions=directory("<study>/predictions/judges/{shift}"),
    log:
        "<study>/logs/judge_counterfactuals/{shift}.log",
    conda:
        "../../envs/torch.yaml"
    params:
        job=job(
            "predict_on_shift",
            role="judge",
            shift=shift_of,
            generators=list(GENERATORS),
            device=study.device,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule score_counterfactuals:
    input:
        samples="<study>/samples.parquet",
        predictions=rules.judge_counterfactuals.output.predictions,
        stores=stores_of,
    output:
        summary="<study>/counterfactuals/{shift}/summary.parquet",
    log:
        "<study>/logs/score_counterfactuals/{shift}.log",
    conda:
        "../../envs/tables.yaml"
    params:
        job=job(
            "score_counterfactuals", shift=shift_of, generators=list(GENERATORS), seed=study.seed
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"
