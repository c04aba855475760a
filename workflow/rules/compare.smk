# Compares pairs of models, from the resamples and the decisions that their reviews keep.
COMPARE = study.audit("compare")


use rule _scores as compare_models with:
    input:
        reviews=if_possible("compare", expand("<study>/features/paired/{m}", m=COMPARE.models)),
    output:
        summary="<study>/comparison/summary.parquet",
        cases="<study>/comparison/cases.parquet",
    log:
        "<study>/logs/compare_models.log",
    params:
        job=job("compare.compare", pairs=COMPARE.settings.pairs),


rule compare:
    input:
        RESULT_FILES["compare"],
        "<study>/findings.parquet",
        rules.samples.input,
