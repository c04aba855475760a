# Estimates become verdicts and a report, and a verdict can stop a release.
PLANNED_FILES = [file for name in study.planned_audits for file in RESULT_FILES[name]]

# Snakemake can lose track of a group that waits for a checkpoint, as a repair is.
CLOSING_GROUP = None if study.repair else "closing"


use rule _tables as judge_findings with:
    input:
        **cohort_files(findings=rules.describe_samples.output.findings),
        awaited=once_repaired(PLANNED_FILES),
    output:
        findings=report(
            "<study>/findings.parquet", caption="../report/findings.rst", category="Tables"
        ),
        json="<study>/findings.json",
        unexamined="<study>/unexamined.parquet",
    log:
        "<study>/logs/judge_findings.log",
    group:
        CLOSING_GROUP
    params:
        job=job("judge_findings", study=study, words=STUDY_WORDS, cohort=COHORT, uses=["checks"]),


use rule _scores as write_report with:
    input:
        **cohort_files(images=IMAGES, findings=rules.describe_samples.output.findings),
        **parts(
            "description",
            labels=rules.describe_samples.output.labels,
            associations=rules.describe_samples.output.summary,
            excluded=rules.decode.output.excluded,
            leaks=rules.split.output.leaks,
        ),
        record=rules.record.output.record,
        awaited=once_repaired([*PLANNED_FILES, *rules.judge_findings.output]),
    output:
        report=report("<study>/report.html", caption="../report/report.rst", category="Report"),
        figures=directory("<study>/figures"),
        tables=directory("<study>/tables"),
    log:
        "<study>/logs/write_report.log",
    group:
        CLOSING_GROUP
    params:
        job=job(
            "write_report",
            study=study,
            words=STUDY_WORDS,
            cohort=COHORT,
            uses=["checks", "section"],
        ),


use rule _tables as strict with:
    input:
        findings=rules.judge_findings.output.findings,
        report="<study>/report.html",
    log:
        "<study>/logs/strict.log",
    localrule: True
    params:
        job=job("gate"),


use rule _scores as write_browser with:
    input:
        **cohort_files(images=IMAGES, findings=rules.describe_samples.output.findings),
        cases=once_repaired(expand(rules.collect_cases.output.cases, model=REVIEWED)),
        pictures=once_repaired(
            [
                *expand(rules.map_cases.output.maps, model=MAPPED),
                *(rules.list_counterfactuals.output if SHOWS_COUNTERFACTUALS else []),
            ]
        ),
        awaited=once_repaired([*PLANNED_FILES, *rules.join_cases.output]),
    output:
        page="<study>/cases.html",
        scripts=directory("<study>/case-images"),
    log:
        "<study>/logs/write_browser.log",
    params:
        job=job(
            "pages.write_browser", study=study, words=STUDY_WORDS, cohort=COHORT, uses=["checks"]
        ),


rule cases:
    input:
        rules.write_browser.output,
        rules.samples.input,
