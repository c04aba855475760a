# Generators learn to redraw images, and then redraw held-out ones under each intervention.


rule fit_graph:
    input:
        samples="<study>/samples.parquet",
    output:
        causal_model="<study>/models/graph.safetensors",
    log:
        "<study>/logs/fit_graph.log",
    group:
        "samples"
    conda:
        "../../envs/torch.yaml"
    threads: needs.threads("importing")
    resources:
        **needs.of("importing"),
    params:
        job=job("fit_graph", graph=GRAPH, seed=study.seed),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule train_generator:
    input:
        samples="<study>/samples.parquet",
        images="<study>/images.npy",
    output:
        checkpoint="<study>/models/generators/{generator}.safetensors",
    log:
        "<study>/logs/train_generator/{generator}.log",
    priority: 1  # The longest jobs start first.
    conda:
        "../../envs/torch.yaml"
    threads: needs.threads("training")
    resources:
        **needs.of("training"),
    params:
        job=job(
            "train_generator",
            generator=generator_training,
            graph=GRAPH,
            seed=generator_seed,
            device=study.device,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule fine_tune:
    input:
        checkpoint=rules.train_generator.output.checkpoint,
        causal_model=rules.fit_graph.output.causal_model,
        predictors=expand("<study>/models/predictors/{node}.safetensors", node=IMAGE_PARENTS),
        samples="<study>/samples.parquet",
        images="<study>/images.npy",
    output:
        tuned="<study>/models/fine-tuned/{generator}.safetensors",
    log:
        "<study>/logs/fine_tune/{generator}.log",
    priority: 1
    conda:
        "../../envs/torch.yaml"
    threads: needs.threads("training")
    resources:
        **needs.of("training"),
    params:
        job=job(
            "fine_tune",
            settings=generator_fine_tuning,
            drawing=generator_drawing,
            seed=generator_seed,
            device=study.device,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule generate:
    input:
        checkpoint=finished_generator,
        causal_model=rules.fit_graph.output.causal_model,
        samples="<study>/samples.parquet",
        images="<study>/images.npy",
    output:
        store=directory(STORE),
    log:
        "<study>/logs/generate/{intervention}/{generator}.log",
    wildcard_constraints:
        intervention=any_of(INTERVENTIONS),
        generator=any_of(LEARNED),
    conda:
        "../../envs/torch.yaml"
    threads: needs.threads("inference")
    resources:
        **needs.of("inference"),
    params:
        job=job(
            "generate",
            intervention=intervention_of,
            drawing=generator_drawing,
            split=QUALITY.split,
            cycled=QUALITY.reversibility_images,
            seed=study.seed,
            device=study.device,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule compose:
    input:
        checkpoint=finished_generator,
        samples="<study>/samples.parquet",
        images="<study>/images.npy",
    output:
        store=directory(STORE),
    log:
        "<study>/logs/compose/{intervention}/{generator}.log",
    wildcard_constraints:
        intervention=COMPOSITION,
    conda:
        "../../envs/torch.yaml"
    threads: needs.threads("inference")
    resources:
        **needs.of("inference"),
    params:
        job=job(
            "compose",
            graph=GRAPH,
            drawing=generator_drawing,
            split=QUALITY.split,
            cycled=QUALITY.composition_images,
            device=study.device,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule render_truth:
    input:
        causal_model=rules.fit_graph.output.causal_model,
        samples="<study>/samples.parquet",
        images="<study>/images.npy",
    output:
        store=directory(STORE),
    log:
        "<study>/logs/render_truth/{intervention}/{generator}.log",
    wildcard_constraints:
        intervention=any_of(INTERVENTIONS),
        generator=any_of(name for name in GENERATORS if name not in LEARNED),
    conda:
        "../../envs/torch.yaml"
    threads: needs.threads("importing")
    resources:
        **needs.of("importing"),
    params:
        job=job(
            "render_truth",
            intervention=intervention_of,
            split=QUALITY.split,
            phantom=study.dataset.phantom,
            pixels=study.dataset.pixels,
            seed=study.seed,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"
