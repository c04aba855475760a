# Marker injection: train with a marker at several rates, test with and without it.
from shortcut_audit.audits.shortcut.audit import for_runs

SHORTCUT = study.audit("shortcut")
SHORTCUT_RUNS, SHOWN_RUNS = SHORTCUT.runs, SHORTCUT.shown_runs
RATES = {rates.key: rates for rates in study.shortcut.rates}
VARIANT_MARKERS = {run.variant: SHORTCUT.markers_of(run) for run in SHORTCUT_RUNS}
INJECTIONS = {
    run.variant: f"<study>/shortcut/injections/{run.rates.key}.parquet" if any(run.rates) else []
    for run in SHORTCUT_RUNS
}
SMALLEST_MODEL = min(
    study.trained or study.models, key=lambda model: model.size_in(study.dataset.image_size)
)


use rule _importing as show_markers with:
    input:
        samples="<study>/samples.parquet",
        images=images_for(SMALLEST_MODEL),
    output:
        examples="<study>/shortcut/examples.npy",
    log:
        "<study>/logs/show_markers.log",
    priority: 2  # An invisible marker should stop the run before training does.
    group:
        "samples"
    params:
        job=job(
            "shortcut.show_markers",
            markers=study.shortcut.markers,
            watching=marker_hashes(study.shortcut.markers),
        ),


use rule _tables as inject with:
    input:
        samples="<study>/samples.parquet",
    output:
        injection="<study>/shortcut/injections/{rates}.parquet",
    log:
        "<study>/logs/inject/{rates}.log",
    group:
        "samples"
    params:
        job=job(
            "shortcut.inject",
            rates=per("rates", of=RATES),
            marked_class=study.shortcut.marked_class,
            seed=study.seed,
        ),


use rule _training as train_marked with:
    input:
        samples="<study>/samples.parquet",
        images=model_images,
        injection=per("variant", of=INJECTIONS),
        weights=model_weights,
    output:
        checkpoint=MARKED_CHECKPOINT,
        history="<study>/models/shortcut/{model}/seed-{seed}/{variant}.history.parquet",
        states="<study>/shortcut/states/{model}/seed-{seed}/{variant}.parquet",
    log:
        "<study>/logs/train_marked/{model}/seed-{seed}/{variant}.log",
    params:
        job=job(
            "shortcut.train_marked",
            config=per("model", of=MODELS, pick="config"),
            markers=per("variant", of=VARIANT_MARKERS),
            marked_class=study.shortcut.marked_class,
            seed=model_seed,
            device=study.device,
            watching=per("variant", of=VARIANT_MARKERS, pick=marker_hashes),
        ),


use rule _inference as predict_marked with:
    input:
        checkpoint=rules.train_marked.output.checkpoint,
        samples="<study>/samples.parquet",
        images=model_images,
    output:
        predictions=directory("<study>/predictions/shortcut/{model}/seed-{seed}/{variant}"),
    log:
        "<study>/logs/predict_marked/{model}/seed-{seed}/{variant}.log",
    params:
        job=job(
            "shortcut.predict_marked",
            markers=per("variant", of=VARIANT_MARKERS),
            device=study.device,
            watching=per("variant", of=VARIANT_MARKERS, pick=marker_hashes),
        ),


use rule _inference as map_evidence with:
    input:
        checkpoint=rules.train_marked.output.checkpoint,
        samples="<study>/samples.parquet",
        images=model_images,
        masks=rules.draw_anatomy.output.masks,
    output:
        maps=directory("<study>/shortcut/maps/{model}/seed-{seed}/{variant}"),
    log:
        "<study>/logs/map_evidence/{model}/seed-{seed}/{variant}.log",
    params:
        job=job(
            "shortcut.map_evidence",
            stop_early=study.stop_early,
            markers=per("variant", of=VARIANT_MARKERS),
            marked_class=study.shortcut.marked_class,
            device=study.device,
            watching=per("variant", of=VARIANT_MARKERS, pick=marker_hashes),
        ),


use rule _scores as score_shortcut with:
    input:
        samples="<study>/samples.parquet",
        predictions=for_runs(rules.predict_marked.output.predictions, SHORTCUT_RUNS),
        energies=for_runs(rules.map_evidence.output.maps, SHORTCUT_RUNS),
        tracks=for_runs(rules.train_marked.output.states, SHORTCUT_RUNS),
    output:
        summary="<study>/shortcut/summary.parquet",
        epochs="<study>/shortcut/epochs.parquet",
        comparisons="<study>/shortcut/comparisons.parquet",
        states="<study>/shortcut/states.parquet",
    log:
        "<study>/logs/score_shortcut.log",
    params:
        job=job(
            "shortcut.score_shortcut",
            runs=SHORTCUT_RUNS,
            pairs=SHORTCUT.compared,
            marked_class=study.shortcut.marked_class,
            seed=study.seed,
        ),


use rule _importing as show_triplets with:
    input:
        samples="<study>/samples.parquet",
        images=[images_for(MODELS[run.model]) for run in SHOWN_RUNS],
        predictions=for_runs(rules.predict_marked.output.predictions, SHOWN_RUNS),
        maps=for_runs(rules.map_evidence.output.maps, SHOWN_RUNS),
        energies=for_runs(rules.map_evidence.output.maps, SHOWN_RUNS),
    output:
        panels="<study>/shortcut/triplets/panels.parquet",
        panel_images="<study>/shortcut/triplets/panels.npy",
    log:
        "<study>/logs/show_triplets.log",
    params:
        job=job(
            "shortcut.show_triplets",
            runs=SHOWN_RUNS,
            pairs=SHORTCUT.compared,
            markers=study.shortcut.markers,
            marked_class=study.shortcut.marked_class,
            watching=marker_hashes(study.shortcut.markers),
        ),


rule shortcut:
    input:
        if_possible("shortcut", []),
        RESULT_FILES["shortcut"],
        rules.samples.input,
