# Estimates become verdicts and a report, and a verdict can stop a release.
PLANNED_FILES = [file for name in study.planned_audits for file in RESULT_FILES[name]]


use rule _tables as judge_findings with:
    input:
        awaited=PLANNED_FILES,
        samples="<study>/samples.parquet",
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
    params:
        job=job("findings", study=study, uses=["checks"]),


use rule _scores as write_report with:
    input:
        awaited=PLANNED_FILES,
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
    output:
        report=report("<study>/report.html", caption="../report/report.rst", category="Report"),
        figures=directory("<study>/figures"),
        tables=directory("<study>/tables"),
    log:
        "<study>/logs/write_report.log",
    group:
        "closing"
    params:
        job=job("report", study=study, uses=["checks", "section"]),


use rule _tables as strict with:
    input:
        findings=rules.judge_findings.output.findings,
        report="<study>/report.html",
    log:
        "<study>/logs/strict.log",
    localrule: True
    params:
        job=job("gate"),
