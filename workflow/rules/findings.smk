# Estimates become verdicts, and a verdict can stop a release.


rule judge_findings:
    input:
        review=if_planned("review", "<study>/review/summary.parquet"),
        stress=if_planned("stress", "<study>/stress/summary.parquet"),
    output:
        findings=report(
            "<study>/findings.parquet", caption="../report/findings.rst", category="Tables"
        ),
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
        job=job("judge_findings", limits=study.limits),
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
