# Compares pairs of models, from the resamples and the decisions that their reviews keep.
COMPARE = study.audit("compare")


use rule _scores as compare_models with:
    input:
        **parts("reviews", **{name: f"<study>/features/paired/{name}" for name in COMPARE.models}),
        awaited=if_possible("compare", []),
    output:
        summary="<study>/comparison/summary.parquet",
        cases="<study>/comparison/cases.parquet",
    log:
        "<study>/logs/compare_models.log",
    params:
        job=job("compare.pairing.compare_models", pairs=COMPARE.settings.pairs),


rule compare:
    input:
        RESULT_FILES["compare"],
        "<study>/findings.parquet",
        rules.samples.input,
