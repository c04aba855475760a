# The audits' summaries, the record of the run, and the report.


rule concatenate:
    input:
        parts=partial_summaries,
    output:
        summary="<study>/{audit}/summary.parquet",
    log:
        "<study>/logs/concatenate/{audit}.log",
    group:
        "closing"
    conda:
        "../../envs/tables.yaml"
    threads: needs.threads("tables")
    resources:
        **needs.of("tables"),
    params:
        job=job("concatenate"),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule record:
    input:
        tables=rules.harmonise.output.tables,
        files=rules.decode.output.files,
    output:
        record="<study>/run.json",
    log:
        "<study>/logs/record.log",
    group:
        "closing"
    conda:
        "../../envs/torch.yaml"
    threads: needs.threads("tables")
    resources:
        **needs.of("tables"),
    params:
        job=job("record", study=study, code=package_fingerprint(), models=MODEL_HASHES),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule write_report:
    input:
        samples="<study>/samples.parquet",
        images=IMAGES,
        excluded=rules.decode.output.excluded,
        files=rules.decode.output.files,
        labels=rules.describe_samples.output.labels,
        losses=rules.describe_samples.output.losses,
        duplicates=rules.find_duplicates.output.duplicates,
        leaks=rules.split.output.leaks,
        associations=rules.describe_samples.output.summary,
        record=rules.record.output.record,
        findings=rules.judge_findings.output.findings,
        unexamined=rules.judge_findings.output.unexamined,
        review=if_planned("review", REVIEW_FILES),
        shortcut=if_planned("shortcut", rules.score_shortcut.output.summary),
        epochs=if_planned("shortcut", rules.score_shortcut.output.epochs),
        comparisons=if_planned("shortcut", rules.score_shortcut.output.comparisons),
        markers=if_planned("shortcut", rules.show_markers.output.examples),
        triplets=if_planned("shortcut", rules.show_triplets.output.triplets),
        counterfactuals=if_planned("counterfactuals", "<study>/counterfactuals/summary.parquet"),
        stores=if_planned("counterfactuals", STORES),
        stress=if_planned("stress", STRESS_TABLES),
        explanations=if_planned("explanations", EXPLANATION_FILES),
        oodselect=if_planned("oodselect", OODSELECT_TABLES),
    output:
        report=report("<study>/report.html", caption="../report/report.rst", category="Report"),
        figures=directory("<study>/figures"),
    log:
        "<study>/logs/write_report.log",
    group:
        "closing"
    conda:
        "../../envs/tables.yaml"
    threads: needs.threads("scores")
    resources:
        **needs.of("scores"),
    params:
        job=job("report", study=study),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"
