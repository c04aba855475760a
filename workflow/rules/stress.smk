# Models trained on a shift's source meet its counterfactuals, once those have been checked.


use rule _training as train_label_judge with:
    input:
        samples="<study>/samples.parquet",
        images=images_for(study.stress.label_judge),
        weights=weights_for(study.stress.label_judge),
    output:
        checkpoint="<study>/models/label-judges/{shift}.safetensors",
        history="<study>/models/label-judges/{shift}.history.parquet",
    log:
        "<study>/logs/train_label_judge/{shift}.log",
    params:
        job=job(
            "stress.train_label_classifier",
            shift=per("shift", of=SHIFTS),
            config=study.stress.label_judge,
            seed=seed_for(study.seed, "label judge"),
            device=study.device,
        ),


use rule _inference as judge_label with:
    input:
        checkpoint=rules.train_label_judge.output.checkpoint,
        samples="<study>/samples.parquet",
        images=images_for(study.stress.label_judge),
        originals="<study>/images.npy",
        stores=stores_of,
    output:
        predictions=directory("<study>/predictions/label-judges/{shift}"),
    log:
        "<study>/logs/judge_label/{shift}.log",
    params:
        job=job(
            "stress.predict_stress",
            shift=per("shift", of=SHIFTS),
            perturbations={},
            seed=study.seed,
            device=study.device,
        ),


use rule _inference as find_artefacts with:
    input:
        samples="<study>/samples.parquet",
        images="<study>/images.npy",
        stores=stores_of,
    output:
        artefacts="<study>/stress/{shift}/artefacts.parquet",
    log:
        "<study>/logs/find_artefacts/{shift}.log",
    params:
        job=job(
            "stress.find_artefacts",
            shift=per("shift", of=SHIFTS),
            seed=study.seed,
            device=study.device,
        ),


use rule _scores as check_generators with:
    input:
        samples="<study>/samples.parquet",
        images="<study>/images.npy",
        stores=stores_of,
        quality="<study>/counterfactuals/summary.parquet",
        predictions=rules.judge_label.output.predictions,
        artefacts=rules.find_artefacts.output.artefacts,
    output:
        checks="<study>/stress/{shift}/checks.parquet",
    log:
        "<study>/logs/check_generators/{shift}.log",
    group:
        "forecasts"
    params:
        job=job(
            "stress.check_generators", shift=per("shift", of=SHIFTS), graph=GRAPH, seed=study.seed
        ),


use rule _inference as predict_stress with:
    input:
        checkpoint=source_checkpoint,
        samples="<study>/samples.parquet",
        images=model_images,
        originals="<study>/images.npy",
        masks=EDIT_MASKS,
        stores=stores_of,
    output:
        predictions=directory("<study>/predictions/stress/{shift}/{model}/seed-{seed}"),
        features=directory("<study>/stress/{shift}/features/{model}/seed-{seed}"),
    log:
        "<study>/logs/predict_stress/{shift}/{model}/seed-{seed}.log",
    params:
        job=job(
            "stress.predict_stress",
            shift=per("shift", of=SHIFTS),
            perturbations=study.edit_tests,
            seed=study.seed,
            device=study.device,
        ),


use rule _scores as score_stress with:
    input:
        samples="<study>/samples.parquet",
        checks=rules.check_generators.output.checks,
        realism="<study>/stress/{shift}/realism.parquet",
        predictions=[
            rules.predict_stress.output.predictions.format(shift="{shift}", **run)
            for run in MODEL_RUNS
        ],
    output:
        summary="<study>/stress/{shift}/summary.parquet",
        prevalence="<study>/stress/{shift}/prevalence.parquet",
        thresholds="<study>/stress/{shift}/thresholds.parquet",
        flips="<study>/stress/{shift}/flips.parquet",
        changes="<study>/stress/{shift}/changes.parquet",
    log:
        "<study>/logs/score_stress/{shift}.log",
    group:
        "forecasts"
    params:
        job=job(
            "stress.score_stress",
            shift=per("shift", of=SHIFTS),
            runs=MODEL_RUNS,
            settings={
                "generators": list(GENERATORS),
                "perturbations": list(study.edit_tests),
                "fpr": study.stress.fpr,
                "prevalence_drop": study.stress.prevalence_drop,
                "thresholds": THRESHOLDS,
                "seed": study.seed,
            },
        ),


use rule _scores as compare_features with:
    input:
        samples="<study>/samples.parquet",
        features=[
            rules.predict_stress.output.features.format(shift="{shift}", **run)
            for run in MODEL_RUNS
        ],
    output:
        realism="<study>/stress/{shift}/realism.parquet",
        components="<study>/stress/{shift}/components.parquet",
    log:
        "<study>/logs/compare_features/{shift}.log",
    group:
        "forecasts"
    params:
        job=job(
            "stress.compare_features",
            shift=per("shift", of=SHIFTS),
            runs=MODEL_RUNS,
            generators=list(GENERATORS),
            seed=study.seed,
        ),


use rule _tables as compare_forecasts with:
    input:
        changes=expand(rules.score_stress.output.changes, shift=SHIFTS),
    output:
        summary="<study>/stress/agreement.parquet",
    log:
        "<study>/logs/compare_forecasts.log",
    group:
        "closing"
    params:
        job=job("stress.compare_forecasts"),


use rule _tables as join_stress with:
    input:
        parts=if_possible("stress", expand("<study>/stress/{part}/summary.parquet", part=SHIFTS)),
    output:
        summary="<study>/stress/summary.parquet",
    log:
        "<study>/logs/join_stress.log",
    group:
        "closing"
    params:
        job=job("concatenate"),


rule stress:
    input:
        if_possible("stress", []),
        RESULT_FILES["stress"],
        rules.samples.input,
