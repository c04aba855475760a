# Classifiers are fetched, imported or trained. Only the first three rules download anything.


use rule _importing as fetch_weights with:
    output:
        weights="<study>/models/pretrained/{weights}.safetensors",
    log:
        "<study>/logs/fetch_weights/{weights}.log",
    localrule: True
    params:
        job=job("models.copy_weights", network=pretrained_network, watching=local_weights_hash),


use rule _importing as fetch_standard with:
    output:
        weights="<study>/models/{standard}.safetensors",
    log:
        "<study>/logs/fetch_standard/{standard}.log",
    wildcard_constraints:
        standard=any_of(study.counterfactuals.standards),
    priority: 2
    localrule: True
    params:
        job=job(
            "models.copy_standard",
            name=wildcard("standard"),
            file=per("standard", of=study.counterfactuals.standards),
            watching=per("standard", of=STANDARD_HASHES),
        ),


use rule _importing as fetch_model with:
    output:
        note="<study>/models/hub/{model}.txt",
    log:
        "<study>/logs/fetch_model/{model}.log",
    localrule: True
    params:
        job=job(
            "models.fetch_hub_model",
            name=per("model", of=HUB_MODELS),
            watching=per("model", of=HUB_MODELS, pick=folder_state),
            is_outdated=hub_moved_on,
        ),


use rule _decoding as prepare_images with:
    input:
        files=rules.decode.output.files,
        note=per("preprocessing", of=PREPROCESSINGS, pick=hub_note_of),
    output:
        images="<study>/data/prepared/{preprocessing}.npy",
        zooms="<study>/data/prepared/{preprocessing}.zooms.npy",
    log:
        "<study>/logs/prepare_images/{preprocessing}.log",
    wildcard_constraints:
        preprocessing="[0-9a-f]+",
    priority: 2
    conda:
        TORCH_ENVIRONMENT
    params:
        job=job(
            "models.prepare_images",
            preprocessing=per("preprocessing", of=PREPROCESSINGS),
            source=study.dataset.source,
            pixels=study.dataset.pixels,
            watching=per("preprocessing", of=PREPROCESSINGS, pick=hashes_of),
        ),


use rule _inference as import_model with:
    input:
        **parts("cohort", samples="<study>/samples.parquet", images=model_images),
        files=rules.decode.output.files,
        zooms=model_zooms,
        fetched=fetched_for,
    output:
        checkpoint=EXTERNAL_CHECKPOINT,
        known="<study>/review/{model}/known.parquet",
        threshold_doubt="<study>/features/threshold_doubts/{model}.txt",
    log:
        "<study>/logs/import_model/{model}.log",
    wildcard_constraints:
        model=any_of(set(EXTERNAL) - set(TABLES)),
    priority: 2
    params:
        job=job(
            "models.import_model",
            model=definition_of,
            source=study.dataset.source,
            pixels=study.dataset.pixels,
            device=study.device,
            watching=per("model", of=MODEL_HASHES),
        ),


use rule _training as train_on_source with:
    input:
        samples="<study>/samples.parquet",
        images=model_images,
        weights=model_weights,
    output:
        checkpoint=SOURCE_CHECKPOINT,
        history="<study>/models/stress/{shift}/{model}/seed-{seed}.history.parquet",
    log:
        "<study>/logs/train_on_source/{shift}/{model}/seed-{seed}.log",
    params:
        job=job(
            "models.train_on_source",
            shift=per("shift", of=SHIFTS),
            config=per("model", of=MODELS, pick="config"),
            seed=model_seed,
            device=study.device,
        ),
