# Audits an image classifier for shortcuts. config/README.md explains the study file.

from snakemake.utils import min_version

min_version("9.20")


include: "workflow/rules/study.smk"
include: "workflow/rules/lookups.smk"
include: "workflow/rules/shortcut_lookups.smk"
include: "workflow/rules/counterfactual_lookups.smk"
include: "workflow/rules/review_lookups.smk"
include: "workflow/rules/oodselect_lookups.smk"
include: "workflow/rules/explanation_lookups.smk"
include: "workflow/rules/data.smk"
include: "workflow/rules/models.smk"
include: "workflow/rules/finished.smk"
include: "workflow/rules/review.smk"
include: "workflow/rules/shortcut.smk"
include: "workflow/rules/generators.smk"
include: "workflow/rules/counterfactuals.smk"
include: "workflow/rules/trust.smk"
include: "workflow/rules/stress.smk"
include: "workflow/rules/explanations.smk"
include: "workflow/rules/oracles.smk"
include: "workflow/rules/zoo.smk"
include: "workflow/rules/oodselect.smk"
include: "workflow/rules/findings.smk"
include: "workflow/rules/report.smk"


rule report:
    default_target: True
    input:
        rules.write_report.output,


rule samples:
    input:
        rules.split.output,
        rules.describe_samples.output,
        rules.record.output,


rule review:
    input:
        "<study>/review/summary.parquet",
        rules.judge_findings.output,
        rules.samples.input,


rule shortcut:
    input:
        if_possible("shortcut", []),
        rules.show_markers.output,
        rules.score_shortcut.output,
        rules.show_triplets.output,
        rules.samples.input,


rule counterfactuals:
    input:
        if_possible("counterfactuals", []),
        "<study>/counterfactuals/summary.parquet",
        rules.samples.input,


rule stress:
    input:
        if_possible("stress", []),
        STRESS_TABLES,
        rules.counterfactuals.input,


rule explanations:
    input:
        if_possible("explanations", []),
        rules.score_explanations.output,
        rules.samples.input,


rule oodselect:
    input:
        OODSELECT_TABLES,
        rules.samples.input,


rule zoo:
    input:
        of_each_shift(rules.assemble_zoo.output),
        rules.samples.input,


rule zoo_predictions:
    input:
        of_each_shift(rules.export_zoo.output),
        rules.zoo.input,
