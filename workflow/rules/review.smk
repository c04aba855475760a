# Scores each model on the original and the edited test images, and derives its findings.
from shortcut_audit.core.predictions import marked_name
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
    if study.audit("repair").may_use_counterfactuals
    and Path(folder).parent.name in study.repair.attributes
]
# A repaired model is never judged by the generator that it may have learned from.
JUDGING_SPECS = dict.fromkeys(AUDITED, REVIEW_COUNTERFACTUAL_SPECS) | {
    name: [
        spec
        for spec in REVIEW_COUNTERFACTUAL_SPECS
        if spec.attribute not in study.repair.attributes
    ]
    for name in study.repaired
    if REPAIR_COUNTERFACTUALS
}
EDITS = [
    *(marked_name(marker.name) for marker in study.shortcut.markers),
    *study.edit_tests,
]
LEAKS = dict.fromkeys(MODELS, "<study>/checks/leaks.parquet") | {
    name: f"<study>/review/{name}/leaks.parquet" if model.trained_on else []
    for name, model in EXTERNAL.items()
}
LEAKS |= {name: LEAKS[model.name] for name, model in study.repaired.items()}
# A table of predictions has neither features nor predictions under edits.
REVIEW_FEATURES = dict.fromkeys(TABLES, []) | {
    name: f"<study>/features/tested/{name}" for name in RUNNABLE
}
REVIEW_EDITS = dict.fromkeys(TABLES, []) | {
    name: f"<study>/predictions/review/{name}/edited" for name in RUNNABLE
}
IS_COMPARED = {name: name in study.audit("compare").models for name in AUDITED}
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
        samples="<study>/samples.parquet",
        images="<study>/images.npy",
        attribute_images=images_for(study.judge),
        attribute_weights=weights_for(study.judge),
        label_images=images_for(study.stress.label_judge),
        label_weights=weights_for(study.stress.label_judge),
    output:
        folder=directory("<study>/review/redrawn/{attribute}/fold-{fold}"),
    log:
        "<study>/logs/redraw/{attribute}/{fold}.log",
    priority: 1
    params:
        job=job(
            "review.generate_counterfactuals",
            spec=per("attribute", of=REVIEW.counterfactual_specs),
            fold=wildcard("fold"),
            generator=study.review.generator,
            attribute_classifier=study.judge,
            label_classifier=study.stress.label_judge,
            seed=seed_of("redraw", wildcard("attribute"), wildcard("fold", int)),
            device=study.device,
        ),


use rule _tables as check_redrawn with:
    input:
        samples="<study>/samples.parquet",
        counterfactuals=REVIEW_COUNTERFACTUALS,
    output:
        checks="<study>/review/checks.parquet",
    log:
        "<study>/logs/check_redrawn.log",
    params:
        job=job(
            "review.check_counterfactuals",
            counterfactual_specs=REVIEW_COUNTERFACTUAL_SPECS,
            seed=study.seed,
        ),


use rule _importing as import_predictions with:
    input:
        samples="<study>/samples.parquet",
    output:
        predictions=directory("<study>/predictions/review/{model}/real"),
        known="<study>/review/{model}/known.parquet",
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
        reading=directory("<study>/features/tested/{model}"),
    log:
        "<study>/logs/predict_tested/{model}.log",
    wildcard_constraints:
        model=any_of(RUNNABLE),
    params:
        job=job("review.predict_tested", device=study.device),


use rule _inference as predict_edited with:
    input:
        checkpoint=per("model", of=CHECKPOINTS),
        samples=per("model", of=SAMPLES),
        images=model_images,
        originals="<study>/images.npy",
        recipe=per("model", of=RECIPES),
        real=rules.predict_tested.output.predictions,
        counterfactuals=REVIEW_COUNTERFACTUALS,
    output:
        predictions=directory("<study>/predictions/review/{model}/edited"),
        examples=directory("<study>/review/{model}/examples"),
    log:
        "<study>/logs/predict_edited/{model}.log",
    params:
        job=job(
            "review.predict_edited",
            markers=study.shortcut.markers,
            perturbations=study.edit_tests,
            count=study.review.images,
            threshold=per("model", of=MODEL_THRESHOLDS),
            stop_early=study.stop_early,
            limits=study.limits,
            requirements=study.requirements,
            seed=study.seed,
            device=study.device,
            watching=marker_hashes(study.shortcut.markers),
        ),


use rule _tables as find_met with:
    input:
        samples="<study>/samples.parquet",
    output:
        leaks="<study>/review/{model}/leaks.parquet",
    log:
        "<study>/logs/find_met/{model}.log",
    params:
        job=job(
            "review.find_leaks",
            source=study.dataset.source,
            training=per("model", of=EXTERNAL, pick="trained_on"),
            watching=per("model", of=TRAINING_HASHES),
        ),


use rule _scores as score_review with:
    input:
        samples=per("model", of=SAMPLES),
        recipe=per("model", of=RECIPES),
        checks=rules.check_redrawn.output.checks,
        predictions="<study>/predictions/review/{model}/real",
        leaks=per("model", of=LEAKS),
        features=per("model", of=REVIEW_FEATURES),
        edits=per("model", of=REVIEW_EDITS),
        members=per("model", of=REVIEW_MEMBERS),
    output:
        summary="<study>/review/{model}/summary.parquet",
        findings="<study>/review/{model}/findings.parquet",
        unexamined="<study>/review/{model}/unexamined.parquet",
        curves="<study>/review/{model}/curves.parquet",
        paired=directory("<study>/features/paired/{model}"),
    log:
        "<study>/logs/score_review/{model}.log",
    params:
        job=job(
            "review.score_review",
            model=wildcard("model"),
            threshold=per("model", of=MODEL_THRESHOLDS),
            settings=study.review,
            tests=EDITS,
            counterfactual_specs=per("model", of=JUDGING_SPECS),
            targets=REVIEW.targets,
            is_compared=per("model", of=IS_COMPARED),
            limits=study.limits,
            requirements=study.requirements,
            seed=study.seed,
        ),


use rule _tables as join_review with:
    input:
        parts=if_possible("review", expand("<study>/review/{part}/summary.parquet", part=AUDITED)),
    output:
        summary="<study>/review/summary.parquet",
    log:
        "<study>/logs/join_review.log",
    group:
        "closing"
    params:
        job=job("concatenate"),


rule review:
    input:
        rules.join_review.output,
        "<study>/findings.parquet",
        rules.samples.input,
