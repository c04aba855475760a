# Searches each model that can be run for shortcuts that no column names.
DISCOVERY_TABLES = expand(
    "<study>/discovery/{table}.parquet", table=["candidates", "members", "summary"]
)
RESULT_FILES["discovery"] += DISCOVERY_TABLES


use rule _inference as discover with:
    input:
        checkpoint=per("model", of=CHECKPOINTS),
        samples=per("model", of=SAMPLES),
        recipe=per("model", of=RECIPES),
        images=model_images,
        reading=rules.predict_tested.output.reading,
        weights=weights_for(study.discovery.encoder) if study.discovery.encoder else [],
    output:
        candidates="<study>/discovery/{model}/candidates.parquet",
        members="<study>/discovery/{model}/members.parquet",
        summary="<study>/discovery/{model}/summary.parquet",
        examples=directory("<study>/discovery/{model}/examples"),
        groups="<study>/discovery/{model}/groups.parquet",
    log:
        "<study>/logs/discover/{model}.log",
    params:
        job=job(
            "discovery.discover",
            model=wildcard("model"),
            threshold=per("model", of=MODEL_THRESHOLDS),
            count=study.discovery.candidates,
            encoder=study.discovery.encoder,
            categorical=study.review.categorical,
            limits=study.limits,
            requirements=study.requirements,
            seed=study.seed,
            device=study.device,
        ),


use rule _tables as join_discovery with:
    input:
        parts=lambda wildcards: if_possible(
            "discovery",
            expand(
                "<study>/discovery/{part}/{table}.parquet", part=RUNNABLE, table=wildcards.table
            ),
        )(wildcards),
    output:
        summary="<study>/discovery/{table}.parquet",
    log:
        "<study>/logs/join_discovery/{table}.log",
    wildcard_constraints:
        table="candidates|members|summary",
    params:
        job=job("concatenate"),


rule discovery:
    input:
        DISCOVERY_TABLES,
        "<study>/findings.parquet",
        rules.samples.input,
