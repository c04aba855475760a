# Subsets of each shift's target are searched, and one of them is described.


rule select_subsets:
    input:
        samples="<study>/samples.parquet",
        zoo=rules.assemble_zoo.output.zoo,
    output:
        tables=shift_tables(SELECTION_TABLES),
        selections=directory("<study>/oodselect/{shift}/selections"),
    log:
        "<study>/logs/select_subsets/{shift}.log",
    group:
        "subsets"
    conda:
        "../../envs/tables.yaml"
    threads: needs.threads("scores")
    resources:
        **needs.of("scores"),
    params:
        job=job(
            "select_subsets",
            dataset=study.name,
            shift=wildcard("shift"),
            search=study.oodselect.search,
            files=study.oodselect.subsets,
            seed=study.seed,
            watching=subset_hashes,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule score_subsets:
    input:
        samples="<study>/samples.parquet",
        selection=shift_tables(["summary", "subsets"]),
        checkpoints=[source_checkpoint(run | {"shift": "{shift}"}) for run in SCORED_RUNS],
        images=[images_for(MODELS[run["model"]]) for run in SCORED_RUNS],
    output:
        predictions=directory("<study>/predictions/subsets/{shift}"),
        scores="<study>/oodselect/{shift}/model_scores.parquet",
    log:
        "<study>/logs/score_subsets/{shift}.log",
    conda:
        "../../envs/torch.yaml"
    threads: needs.threads("inference")
    resources:
        **needs.of("inference"),
    params:
        job=job(
            "score_subsets",
            shift=shift_of,
            runs=SCORED_RUNS,
            files=study.oodselect.subsets,
            seed=study.seed,
            device=study.device,
            watching=subset_hashes,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule describe_subset:
    input:
        samples="<study>/samples.parquet",
        images=IMAGES,
        summary="<study>/oodselect/{shift}/summary.parquet",
        subsets="<study>/oodselect/{shift}/subsets.parquet",
    output:
        compared="<study>/oodselect/{shift}/compared.parquet",
        enriched="<study>/oodselect/{shift}/enrichment.parquet",
    log:
        "<study>/logs/describe_subset/{shift}.log",
    group:
        "subsets"
    conda:
        "../../envs/tables.yaml"
    threads: needs.threads("scores")
    resources:
        **needs.of("scores"),
    params:
        job=job("describe_subset", shift=shift_of, comparison=DESCRIBE.comparison, seed=study.seed),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule propose_differences:
    input:
        captioner=hub_note(DESCRIBE.captioner),
        proposer=hub_note(DESCRIBE.proposer),
        compared=rules.describe_subset.output.compared,
    output:
        captions="<study>/oodselect/{shift}/captions.parquet",
        proposals="<study>/oodselect/{shift}/proposals.parquet",
    log:
        "<study>/logs/propose_differences/{shift}.log",
    conda:
        "../../envs/torch.yaml"
    threads: needs.threads("describing")
    resources:
        **needs.of("describing"),
    params:
        job=job(
            "propose_differences",
            proposal=DESCRIBE.proposal,
            source=study.dataset.source,
            pixels=DESCRIBED_PIXELS,
            seed=study.seed,
            device=study.device,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule rank_differences:
    input:
        ranker=hub_note(DESCRIBE.ranker),
        compared=rules.describe_subset.output.compared,
        captions=if_proposed(rules.propose_differences.output.captions),
        proposals=if_proposed(rules.propose_differences.output.proposals),
    output:
        differences="<study>/oodselect/{shift}/differences.parquet",
    log:
        "<study>/logs/rank_differences/{shift}.log",
    conda:
        "../../envs/torch.yaml"
    threads: needs.threads("describing")
    resources:
        **needs.of("describing"),
    params:
        job=job(
            "rank_differences",
            shift=wildcard("shift"),
            phrases=DESCRIBE.phrases,
            count=DESCRIBE.tested,
            source=study.dataset.source,
            pixels=DESCRIBED_PIXELS,
            seed=study.seed,
            device=study.device,
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"
