# Scores each model on the original and the edited test images, and derives its findings.
from shortcut_audit.data.domains import FOLDS

REVIEW = study.audit("review")
REVIEW_COUNTERFACTUAL_SPECS = list(REVIEW.counterfactual_specs.values())
REVIEW_COUNTERFACTUALS = expand(
    "<study>/review/redrawn/{attribute}/fold-{fold}",
    attribute=list(REVIEW.counterfactual_specs),
    fold=range(FOLDS if study.dataset.split.all_test else 1),
)
REPAIR_COUNTERFACTUALS = [
    folder
    for folder in REVIEW_COUNTERFACTUALS
    if study.repair and Path(folder).parent.name in study.repair.augmented
]
REVIEW_SETTINGS = {name: REVIEW.run_settings(name) for name in AUDITED}
LEAKS = dict.fromkeys(MODELS, "<study>/checks/leaks.parquet") | {
    name: f"<study>/review/{name}/leaks.parquet" for name in EXTERNAL
}
LEAKS |= {name: LEAKS[model.name] for name, model in study.repaired.items()}
# A table of predictions has no predictions under edits.
REVIEW_EDITS = dict.fromkeys(TABLES, []) | {
    name: f"<study>/predictions/review/{name}/edited" for name in RUNNABLE
}
REVIEW_SPREADS = dict.fromkeys(TABLES, []) | {
    name: f"<study>/review/{name}/spread.json" for name in RUNNABLE
}
REVIEW_MEMBERS = {
    name: (
        f"<study>/discovery/{name}/members.parquet"
        if name in RUNNABLE and "discovery" in study.planned_audits
        else []
    )
    for name in AUDITED
}


use rule _training as redraw with:
    input:
        **cohort_files(images=IMAGES),
        **parts("judge", images=images_for(study.judge), weights=weights_for(study.judge)),
        **parts(
            "label_judge",
            images=images_for(study.stress.label_judge),
            weights=weights_for(study.stress.label_judge),
        ),
    output:
        folder=directory("<study>/review/redrawn/{attribute}/fold-{fold}"),
    log:
        "<study>/logs/redraw/{attribute}/{fold}.log",
    priority: 1
    params:
        job=job(
            "review.redraw",
            spec=per("attribute", of=REVIEW.counterfactual_specs),
            fold=wildcard("fold"),
            generator=study.review.generator,
            judge={"config": study.judge},
            label_judge={"config": study.stress.label_judge},
            seed=seed_of("redraw", wildcard("attribute"), wildcard("fold", int)),
            device=study.device,
        ),


use rule _tables as check_redrawn with:
    input:
        **cohort_files(),
        counterfactuals=REVIEW_COUNTERFACTUALS,
    output:
        checks="<study>/review/checks.parquet",
    log:
        "<study>/logs/check_redrawn.log",
    params:
        job=job(
            "review.check_counterfactuals",
            specs=REVIEW_COUNTERFACTUAL_SPECS,
            seed=study.seed,
        ),


use rule _importing as import_predictions with:
    input:
        **cohort_files(),
    output:
        predictions=directory("<study>/predictions/review/{model}/real"),
        known="<study>/review/{model}/known.parquet",
        threshold_doubt="<study>/features/threshold_doubts/{model}.txt",
    log:
        "<study>/logs/import_predictions/{model}.log",
    wildcard_constraints:
        model=any_of(TABLES),
    priority: 2
    conda:
        "../../envs/tables.yaml"
    params:
        job=job(
            "review.import_predictions",
            model=definition_of,
            source=study.dataset.source,
            watching=per("model", of=MODEL_HASHES),
        ),


use rule _inference as predict_tested with:
    input:
        checkpoint=per("model", of=CHECKPOINTS),
        samples=per("model", of=SAMPLES),
        images=model_images,
    output:
        predictions=directory("<study>/predictions/review/{model}/real"),
        forward_pass=directory("<study>/features/tested/{model}"),
    log:
        "<study>/logs/predict_tested/{model}.log",
    wildcard_constraints:
        model=any_of(RUNNABLE),
    params:
        job=job("review.predict_tested", device=study.device),


use rule _inference as predict_edited with:
    input:
        **cohort_files(per("model", of=SAMPLES), images=IMAGES, masks=EDIT_MASKS),
        **network_files(),
        counterfactuals=REVIEW_COUNTERFACTUALS,
    output:
        predictions=directory("<study>/predictions/review/{model}/edited"),
        examples=directory("<study>/review/{model}/examples"),
        spread="<study>/review/{model}/spread.json",
    log:
        "<study>/logs/predict_edited/{model}.log",
    params:
        job=job(
            "review.predict_edited",
            classifier=NETWORK,
            settings=per("model", of=REVIEW_SETTINGS, pick="editing"),
            watching=marker_hashes(study.shortcut.markers),
        ),


use rule _tables as find_leaks with:
    input:
        **cohort_files(),
        rows=rules.harmonise.output.rows,
    output:
        leaks="<study>/review/{model}/leaks.parquet",
    log:
        "<study>/logs/find_leaks/{model}.log",
    params:
        job=job(
            "review.find_leaks",
            source=study.dataset.source,
            training=per("model", of=EXTERNAL, pick="trained_on"),
            held_out=per("model", of=EXTERNAL, pick="held_out"),
            watching=per("model", of=dict.fromkeys(EXTERNAL) | TRAINING_HASHES),
        ),


use rule _scores as score_review with:
    input:
        **cohort_files(per("model", of=SAMPLES)),
        **classifier_files(leaks=per("model", of=LEAKS), members=per("model", of=REVIEW_MEMBERS)),
        **parts(
            "evidence",
            forward_pass=per("model", of=FORWARD_PASSES),
            edited=per("model", of=REVIEW_EDITS),
            spread=per("model", of=REVIEW_SPREADS),
            checks=per(
                "model",
                of=dict.fromkeys(TABLES, [])
                | dict.fromkeys(RUNNABLE, rules.check_redrawn.output.checks),
            ),
        ),
    output:
        summary="<study>/review/{model}/summary.parquet",
        findings="<study>/review/{model}/findings.parquet",
        unexamined="<study>/review/{model}/unexamined.parquet",
        curves="<study>/review/{model}/curves.parquet",
        subgroups="<study>/review/{model}/subgroups.parquet",
        paired=directory("<study>/features/paired/{model}"),
    log:
        "<study>/logs/score_review/{model}.log",
    params:
        job=job(
            "review.scoring.review_model",
            cohort=COHORT,
            classifier=CLASSIFIER,
            settings=per("model", of=REVIEW_SETTINGS, pick="scoring"),
        ),
