# Audits an image classifier for shortcuts. config/README.md explains the study file.
from snakemake.utils import min_version

min_version("9.20")


include: "workflow/rules/study.smk"
include: "workflow/rules/lookups.smk"
include: "workflow/rules/templates.smk"
include: "workflow/rules/data.smk"
include: "workflow/rules/models.smk"
include: "workflow/rules/generators.smk"


for audit_name in filter(has_rule_file, AUDITS):

    include: f"workflow/rules/{audit_name}.smk"


include: "workflow/rules/model_audits.smk"
include: "workflow/rules/cases.smk"
include: "workflow/rules/report.smk"


rule report:
    default_target: True
    input:
        rules.write_report.output,
        rules.write_browser.output,
        check_options,
