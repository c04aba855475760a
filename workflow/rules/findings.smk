# Estimates become verdicts, and a verdict can stop a release.


rule judge_findings:
    input:
        samples="<study>/samples.parquet",
        reviews=if_planned("review", expand(rules.score_review.output.findings, model=MODELS)),
        questions=if_planned("review", expand(rules.score_review.output.unexamined, model=MODELS)),
        redrawn=if_planned("review", rules.check_redrawn.output.checks),
        shortcut=if_planned("shortcut", rules.score_shortcut.output.summary),
        counterfactuals=if_planned("counterfactuals", "<study>/counterfactuals/summary.parquet"),
        stress=if_planned("stress", STRESS_TABLES),
        explanations=if_planned("explanations", EXPLANATION_FILES),
        oodselect=if_planned("oodselect", OODSELECT_TABLES),
    output:
        findings=report(
            "<study>/findings.parquet", caption="../report/findings.rst", category="Tables"
        ),
        json="<study>/findings.json",
        unexamined="<study>/unexamined.parquet",
    log:
        "<study>/logs/judge_findings.log",
    group:
        "closing"
    conda:
        "../../envs/tables.yaml"
    threads: needs.threads("tables")
    resources:
        **needs.of("tables"),
    params:
        job=job("judge_findings", study=study),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule strict:
    input:
        findings=rules.judge_findings.output.findings,
        report="<study>/report.html",
    log:
        "<study>/logs/strict.log",
    localrule: True
    conda:
        "../../envs/tables.yaml"
    threads: needs.threads("tables")
    resources:
        **needs.of("tables"),
    params:
        job=job("gate"),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"
