# Repairs one model. If new weights are recommended, they are audited like any other model.
REPAIR = study.audit("repair")
REPAIR_PLAN = REPAIR.plan
REPAIR_FILES = {
    name: f"<study>/repair/{{model}}/{Path(file).name}" for name, file in REPAIR.layout.items()
}
FOUND_FOR_REPAIR = {}
if REPAIR.uses_findings:
    FOUND_FOR_REPAIR["summary"] = rules.score_review.output.summary
    FOUND_FOR_REPAIR["findings"] = [
        f"<study>/{audit.name}/{{model}}/findings.parquet"
        for audit in study.planned
        if "findings.parquet" in getattr(audit, "outputs", ()) and REPAIR.model_name in audit.models
    ]
if REPAIR.uses_discovery:
    FOUND_FOR_REPAIR["candidates"] = "<study>/discovery/{model}/candidates.parquet"
REDRAWN_FOR_REPAIR = parts(
    "counterfactuals", folders=REPAIR_COUNTERFACTUALS, checks=rules.check_redrawn.output.checks
)


use rule _inference as repair_model with:
    input:
        **cohort_files(images=IMAGES, masks=MASKS if names_masks(study.dataset) else []),
        **network_files(),
        **parts("audited", **FOUND_FOR_REPAIR),
        **parts(
            "classifier/scores",
            members=per("model", of=REVIEW_MEMBERS) if REPAIR.uses_discovery else [],
        ),
        **(REDRAWN_FOR_REPAIR if REPAIR_COUNTERFACTUALS else {}),
        leaks=per("model", of=LEAKS),
    output:
        **REPAIR_FILES,
        divided="<study>/repair/{model}/samples.parquet",
        # Snakemake would pass over a file that is made again alike, and not save the weights anew.
        changed=directory("<study>/features/changed/{model}"),
    log:
        "<study>/logs/repair_model/{model}.log",
    wildcard_constraints:
        model=any_of(RUNNABLE),
    params:
        job=job(
            "repair.repair",
            plan=REPAIR_PLAN,
            cohort=COHORT,
            classifier=NETWORK,
            watching=marker_hashes(REPAIR_PLAN.markers),
        ),


use rule _scores as repair_table with:
    input:
        **cohort_files(),
        **classifier_files(),
        **parts("audited", **FOUND_FOR_REPAIR),
        leaks=per("model", of=LEAKS),
    output:
        **REPAIR_FILES,
        divided="<study>/repair/{model}/samples.parquet",
    log:
        "<study>/logs/repair_table/{model}.log",
    wildcard_constraints:
        model=any_of(TABLES),
    params:
        job=job("repair.repair_table", plan=REPAIR_PLAN, cohort=COHORT, classifier=CLASSIFIER),


# Only the recipe tells whether there is a repaired model to save and to audit.
checkpoint await_repair:
    input:
        recipe=REPAIR_FILES["recipe"],
    output:
        awaited=touch("<study>/jobs/repaired/{model}"),
    localrule: True


# A repair that fails loses its recipe. The mark of the one before must not say that it is done.
for old in study.repaired.values():
    if not (RESULTS / f"repair/{old.name}/recipe.json").exists():
        (RESULTS / f"jobs/repaired/{old.name}").unlink(missing_ok=True)


use rule _importing as save_repaired with:
    input:
        original=per("model", of=CHECKPOINTS),
        changed=rules.repair_model.output.changed,
    output:
        checkpoint="<study>/repair/{model}/model.safetensors",
        weights=directory("<study>/repair/{model}/weights"),
    log:
        "<study>/logs/save_repaired/{model}.log",
    params:
        job=job("repair.save_repaired"),


rule repair:
    input:
        if_possible("repair", RESULT_FILES["repair"]),
        "<study>/findings.parquet",
        rules.samples.input,
