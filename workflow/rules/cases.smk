# Lists every test image with its scores, and makes the page that browses them.
REVIEWED = list(AUDITED) if "review" in study.planned_audits else []
MAPPED = [name for name in REVIEWED if name in RUNNABLE]
HAS_LAYERS = {name: model.has_known_layers for name, model in AUDITED.items()}
CASE_EDITS = [REVIEW_EDITS[name] for name in MAPPED]


use rule _scores as collect_cases with:
    input:
        samples="<study>/samples.parquet",
        summary=rules.score_review.output.summary,
        real="<study>/predictions/review/{model}/real",
        edited=per("model", of=REVIEW_EDITS),
        members=per("model", of=REVIEW_MEMBERS),
    output:
        cases="<study>/features/cases/{model}.parquet",
    log:
        "<study>/logs/collect_cases/{model}.log",
    params:
        job=job("cases.collect", model=wildcard("model")),


use rule _tables as join_cases with:
    input:
        parts=expand(rules.collect_cases.output.cases, model=REVIEWED),
    output:
        cases="<study>/cases.parquet",
    log:
        "<study>/logs/join_cases.log",
    params:
        job=job("cases.join"),


use rule _inference as map_cases with:
    input:
        checkpoint=per("model", of=CHECKPOINTS),
        samples="<study>/samples.parquet",
        images=model_images,
        cases=rules.collect_cases.output.cases,
    output:
        maps=directory("<study>/features/maps/{model}"),
    log:
        "<study>/logs/map_cases/{model}.log",
    params:
        job=job(
            "cases.map",
            count=study.review.heat_maps,
            has_layers=per("model", of=HAS_LAYERS),
            device=study.device,
        ),


use rule _scores as write_browser with:
    input:
        samples="<study>/samples.parquet",
        cases=rules.join_cases.output.cases,
        images=IMAGES,
        maps=expand(rules.map_cases.output.maps, model=MAPPED),
        edited=CASE_EDITS,
        checks=rules.check_redrawn.output.checks if MAPPED else [],
        counterfactuals=REVIEW_COUNTERFACTUALS if MAPPED else [],
    output:
        page="<study>/cases.html",
        scripts=directory("<study>/case-images"),
    log:
        "<study>/logs/write_browser.log",
    params:
        job=job(
            "cases.browse",
            name=study.name,
            categorical=study.review.categorical,
        ),


rule cases:
    input:
        rules.write_browser.output,
        rules.samples.input,
