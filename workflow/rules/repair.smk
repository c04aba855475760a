# Repairs one model. The review and discovery then audit the result like any other model.
REPAIR = study.audit("repair")
DISCOVERED = parts(
    "discovered",
    candidates="<study>/discovery/{model}/candidates.parquet",
    members="<study>/discovery/{model}/members.parquet",
)
REDRAWN_FOR_REPAIR = parts(
    "counterfactuals",
    folders=REPAIR_COUNTERFACTUALS,
    checks=rules.check_redrawn.output.checks,
    originals="<study>/images.npy",
)


use rule _inference as repair_model with:
    input:
        **(DISCOVERED if REPAIR.uses_discovery else {}),
        **(REDRAWN_FOR_REPAIR if REPAIR_COUNTERFACTUALS else {}),
        original=per("model", of=CHECKPOINTS),
        samples="<study>/samples.parquet",
        images=model_images,
        masks=EDIT_MASKS,
        duplicates=rules.find_duplicates.output.duplicates,
        leaks=per("model", of=LEAKS),
    output:
        checkpoint="<study>/repair/{model}/model.safetensors",
        weights=directory("<study>/repair/{model}/weights"),
        divided="<study>/repair/{model}/samples.parquet",
        recipe="<study>/repair/{model}/recipe.json",
        summary="<study>/repair/{model}/summary.parquet",
        trials="<study>/repair/{model}/trials.parquet",
    log:
        "<study>/logs/repair_model/{model}.log",
    params:
        job=job(
            "repair.repair",
            plan={
                "model": wildcard("model"),
                "settings": REPAIR.settings,
                "divides_the_test_split": REPAIR.divides_the_test_split,
                "markers": REPAIR.markers,
                "edits": REPAIR.edits,
                "threshold": per("model", of=MODEL_THRESHOLDS),
                "categorical": study.review.categorical,
                "limits": study.limits,
                "requirements": study.requirements,
                "seed": study.seed,
            },
            device=study.device,
            watching=marker_hashes(REPAIR.markers),
        ),


rule repair:
    input:
        if_possible("repair", RESULT_FILES["repair"]),
        "<study>/findings.parquet",
        rules.samples.input,
