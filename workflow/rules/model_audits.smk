# The rules of the audits that need no training: one job for each model, and their joined tables.
# They cannot be made from a template, since `use rule` takes no computed name.
from shortcut_audit.audits.audit import ModelAudit

for audit in (own for own in study.all_audits if isinstance(own, ModelAudit)):
    if not has_rule_file(audit.name):

        rule:
            name:
                audit.rule or f"run_{audit.name}"
            input:
                **model_audit_inputs(audit),
            output:
                **model_audit_outputs(audit),
            log:
                f"<study>/logs/{audit.rule or audit.name}/{{model}}.log",
            conda:
                TORCH_ENVIRONMENT
            threads: requests.threads(work_of(audit))
            resources:
                **requests.of(work_of(audit)),
            params:
                job=job(
                    f"{audit.name}.run.run",
                    cohort=COHORT,
                    classifier=NETWORK if audit.needs_images else CLASSIFIER,
                    settings=per(
                        "model", of={name: audit.run_settings(name) for name in audit.models}
                    ),
                ),
                command=command,
            shell:
                RUN_STEP

    rule:
        name:
            f"join_{audit.name}"
        input:
            parts=tables_of_models(audit),
        output:
            table=f"<study>/{audit.name}/{{table}}.parquet",
        log:
            f"<study>/logs/join_{audit.name}/{{table}}.log",
        wildcard_constraints:
            table=any_of(audit.joined),
        conda:
            "../../envs/tables.yaml"
        threads: requests.threads("tables")
        resources:
            **requests.of("tables"),
        params:
            job=job("concatenate"),
            command=command,
        shell:
            RUN_STEP

    rule:
        name:
            audit.name
        input:
            if_possible(audit.name, RESULT_FILES[audit.name]),
            "<study>/findings.parquet",
            rules.samples.input,
