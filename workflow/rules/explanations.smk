# Classifiers steer a diffusion model towards other classes, and oracles judge what it draws.
from shortcut_audit.audits.explanations.config import CaseSelection
from shortcut_audit.models.config import ModelConfig

EXPLANATIONS = study.audit("explanations")
PLAN = EXPLANATIONS.plan
SAMPLER_RUNS = {run.key: run for run in PLAN.runs}
MARKER_HASHES = marker_hashes([EXPLANATIONS.marker] if EXPLANATIONS.marker else [])
PLANTING = {"marker": EXPLANATIONS.marker, "marked_class": study.shortcut.marked_class}
# The networks that are trained for this audit alone: the guide of the cone, and the oracles.
ORACLES = {oracle.name: oracle for oracle in EXPLANATIONS.settings.trained_oracles}
BYSTANDERS = {"guide": EXPLANATIONS.settings.guide} | {
    f"oracle-{name}": oracle for name, oracle in ORACLES.items()
}
BYSTANDER_CONFIGS = {
    name: network.model_dump(include=set(ModelConfig.model_fields))
    for name, network in BYSTANDERS.items()
}
BYSTANDER = "<study>/models/explanations/{bystander}.safetensors"
SUBJECT_CHECKPOINTS = {
    key: (
        checkpoint_of(MODELS[key.model], EXPLANATIONS.variant_of(key))
        if key.model in MODELS
        else BYSTANDER.format(bystander=f"oracle-{key.model}")
    )
    for key in PLAN.runs_by_classifier
}
PIXELS = {key: images_for((ORACLES | MODELS)[key.model]) for key in PLAN.runs_by_classifier}
# A run is steered by its subject and, with a cone, by the guide. An unguided run has neither.
STEERING = {
    key: [] if not run.subject else [run.subject, "guide"] if run.switches.cone else [run.subject]
    for key, run in SAMPLER_RUNS.items()
}
STEERING_CHECKPOINTS, STEERING_IMAGES = (
    {key: [files[network] for network in networks] for key, networks in STEERING.items()}
    for files in (
        SUBJECT_CHECKPOINTS | {"guide": BYSTANDER.format(bystander="guide")},
        PIXELS | {"guide": images_for(BYSTANDERS["guide"])},
    )
)
DIFFUSION = (
    hub_note(EXPLANATIONS.settings.diffusion.pretrained) or "<study>/models/diffusion.safetensors"
)
REAL_IMAGES = parts(
    "real",
    samples="<study>/samples.parquet",
    images="<study>/images.npy",
    cases="<study>/explanations/cases.parquet",
)
EXPLAINED = {run: f"<study>/explanations/generated/{run}.npy" for run in SAMPLER_RUNS}
PERCEIVED = "<study>/explanations/features/{network}"
EMBEDDED, MEASURED = (
    {network: PERCEIVED.format(network=network) for network in networks}
    for networks in ([*FEATURES, *standard_names("inception")], standard_names("lpips"))
)


use rule _training as train_diffusion with:
    input:
        samples="<study>/samples.parquet",
        images="<study>/images.npy",
    output:
        checkpoint="<study>/models/diffusion.safetensors",
    log:
        "<study>/logs/train_diffusion.log",
    priority: 1
    params:
        job=job(
            "explanations.train_diffusion",
            generator=EXPLANATIONS.settings.diffusion.generator,
            marker=EXPLANATIONS.marker,
            seed=seed_for(study.seed, "diffusion"),
            device=study.device,
            watching=MARKER_HASHES,
        ),


use rule _training as train_bystander with:
    input:
        samples="<study>/samples.parquet",
        images=per("bystander", of=BYSTANDERS, pick=images_for),
        weights=per("bystander", of=BYSTANDERS, pick=weights_for),
    output:
        checkpoint=BYSTANDER,
        history="<study>/models/explanations/{bystander}.history.parquet",
    log:
        "<study>/logs/train_bystander/{bystander}.log",
    wildcard_constraints:
        bystander=any_of(BYSTANDERS),
    params:
        job=job(
            "models.train_on_source",
            shift=None,
            config=per("bystander", of=BYSTANDER_CONFIGS),
            seed=seed_of("explanations", wildcard("bystander")),
            device=study.device,
        ),


use rule _inference as choose_cases with:
    input:
        samples="<study>/samples.parquet",
        images="<study>/images.npy",
    output:
        cases="<study>/explanations/cases.parquet",
        originals="<study>/explanations/originals.npy",
        marker_masks="<study>/explanations/marker_masks.npy",
    log:
        "<study>/logs/choose_cases.log",
    params:
        job=job(
            "explanations.choose_cases",
            settings=EXPLANATIONS.settings.part(CaseSelection),
            device=study.device,
            watching=MARKER_HASHES,
            **PLANTING,
        ),


use rule _training as explain with:
    input:
        **REAL_IMAGES,
        diffusion=DIFFUSION,
        checkpoints=per("run", of=STEERING_CHECKPOINTS),
        network_images=per("run", of=STEERING_IMAGES),
    output:
        generated="<study>/explanations/generated/{run}.npy",
    log:
        "<study>/logs/explain/{run}.log",
    wildcard_constraints:
        run=any_of(SAMPLER_RUNS),
    params:
        job=job(
            "explanations.explain",
            run=per("run", of=SAMPLER_RUNS),
            sampling=EXPLANATIONS.settings.sampling,
            seed=study.seed,
            device=study.device,
            real=PLANTING,
            watching=MARKER_HASHES,
        ),


use rule _inference as read_explanations with:
    input:
        **REAL_IMAGES,
        **parts("generated", **EXPLAINED),
        checkpoints=list(SUBJECT_CHECKPOINTS.values()),
        network_images=list(PIXELS.values()),
    output:
        predictions=directory("<study>/predictions/explanations"),
        features=directory("<study>/explanations/oracle_features"),
    log:
        "<study>/logs/read_explanations.log",
    params:
        job=job(
            "explanations.read_explanations",
            plan=PLAN,
            seed=study.seed,
            device=study.device,
            real=PLANTING,
            watching=MARKER_HASHES,
        ),


use rule _inference as perceive_explanations with:
    input:
        **REAL_IMAGES,
        **parts("generated", **EXPLAINED),
        weights=embedder_weights,
        network_images=embedder_images,
    output:
        features=directory(PERCEIVED),
    log:
        "<study>/logs/perceive_explanations/{network}.log",
    wildcard_constraints:
        network=any_of([*FEATURES, *STANDARD_NAMES.values()]),
    params:
        job=job(
            "explanations.perceive_explanations",
            network=embedder,
            device=study.device,
            real=PLANTING,
            watching=MARKER_HASHES,
        ),


use rule _scores as score_explanations with:
    input:
        **parts(
            "outputs",
            samples="<study>/samples.parquet",
            anatomy=rules.draw_anatomy.output.masks,
            predictions=rules.read_explanations.output.predictions,
            oracle_features=rules.read_explanations.output.features,
            **rules.choose_cases.output,
            **parts("generated", **EXPLAINED),
            **parts("features", **EMBEDDED),
            **parts("distances", **MEASURED),
        ),
    output:
        summary="<study>/explanations/summary.parquet",
        explanations="<study>/explanations/explanations.parquet",
        maps="<study>/explanations/maps.npy",
        map_keys="<study>/explanations/maps.parquet",
    log:
        "<study>/logs/score_explanations.log",
    params:
        job=job(
            "explanations.score_explanations",
            plan=PLAN,
            marker=EXPLANATIONS.marker and EXPLANATIONS.marker.name,
            seed=study.seed,
        ),


rule explanations:
    input:
        if_possible("explanations", []),
        rules.score_explanations.output,
        rules.samples.input,
