# A zoo is trained on each shift's source. Subsets of its target are searched, and one is described.
from shortcut_audit.audits.oodselect.audit import SELECTION_TABLES
from shortcut_audit.audits.oodselect.config import (
    Comparison,
    Proposal,
    Ranking,
    Schedule,
    SearchSettings,
    run_id,
)

ZOO, DESCRIBE = study.oodselect.zoo, study.oodselect.describe
MEMBERS = {member.key: member for member in ZOO.members}
ENCODER_NOTES = {encoder.key: hub_note(encoder.model) for encoder in ZOO.encoders}
ENCODERS = list(ENCODER_NOTES)
MEMBER_NETWORKS = {
    key: member.part(Network) for key, member in MEMBERS.items() if key not in ENCODERS
}
BACKBONES = [network.key for network in ZOO.networks if network.frozen]
FINETUNED = [key for key, member in MEMBERS.items() if not member.frozen]
SHARD_RUNS = {
    (member, str(shard)): [run_id(member, number) for number in numbers]
    for member in MEMBERS
    for shard, numbers in enumerate(ZOO.shards)
}
ZOO_SHARDS = expand(
    "<study>/predictions/zoo/{{shift}}/{member}/shard-{shard}",
    member=MEMBERS,
    shard=range(len(ZOO.shards)),
)
SELECTION = {table: f"<study>/oodselect/{{shift}}/{table}.parquet" for table in SELECTION_TABLES}
SUBSET_HASHES = list(map(sha256, study.oodselect.subsets))
DESCRIBED_PIXELS = study.dataset.pixels.model_copy(update={"image_size": DESCRIBE.image_size})
SCORED_RUNS = [run for run in MODEL_RUNS if run["model"] in study.audit("oodselect").scored_models]


use rule _training as train_zoo with:
    input:
        samples="<study>/samples.parquet",
        images=per("member", of=MEMBERS, pick=images_for),
        weights=per("member", of=MEMBERS, pick=weights_for),
    output:
        predictions=directory("<study>/predictions/zoo/{shift}/{member}/shard-{shard}"),
    log:
        "<study>/logs/train_zoo/{shift}/{member}/shard-{shard}.log",
    wildcard_constraints:
        member=any_of(FINETUNED),
    priority: 1
    params:
        job=job(
            "oodselect.train_zoo",
            shift=per("shift", of=SHIFTS),
            network=per("member", of=MEMBER_NETWORKS),
            schedule=ZOO.part(Schedule),
            names=per("member", "shard", of=SHARD_RUNS),
            seed=study.seed,
            device=study.device,
        ),


use rule _encoding as extract_features with:
    input:
        images=per("member", of=MEMBERS, pick=images_for),
        weights=per("member", of=MEMBERS, pick=weights_for),
    output:
        features="<study>/features/zoo/{member}.npy",
    log:
        "<study>/logs/extract_features/{member}.log",
    wildcard_constraints:
        member=any_of(BACKBONES),
    params:
        job=job(
            "oodselect.extract_features",
            network=per("member", of=MEMBER_NETWORKS),
            seed=study.seed,
            device=study.device,
        ),


use rule _encoding as encode_texts with:
    input:
        samples="<study>/samples.parquet",
        encoder=per("member", of=ENCODER_NOTES),
    output:
        features="<study>/features/zoo/{member}.npy",
    log:
        "<study>/logs/encode_texts/{member}.log",
    wildcard_constraints:
        member=any_of(ENCODERS),
    params:
        job=job(
            "oodselect.encode_texts",
            max_tokens=per("member", of=MEMBERS, pick="max_tokens"),
            device=study.device,
        ),


use rule _inference as train_heads with:
    input:
        samples="<study>/samples.parquet",
        features="<study>/features/zoo/{member}.npy",
    output:
        predictions=directory("<study>/predictions/zoo/{shift}/{member}/shard-{shard}"),
    log:
        "<study>/logs/train_heads/{shift}/{member}/shard-{shard}.log",
    wildcard_constraints:
        member=any_of(BACKBONES + ENCODERS),
    params:
        job=job(
            "oodselect.train_heads",
            shift=per("shift", of=SHIFTS),
            schedule=ZOO.part(Schedule),
            names=per("member", "shard", of=SHARD_RUNS),
            seed=study.seed,
            device=study.device,
        ),


# It is in no group: Snakemake plans a grouped job in a time quadratic in its inputs.
use rule _scores as assemble_zoo with:
    input:
        samples="<study>/samples.parquet",
        shards=ZOO_SHARDS,
    output:
        zoo=directory("<study>/oodselect/{shift}/zoo"),
    log:
        "<study>/logs/assemble_zoo/{shift}.log",
    params:
        job=job("oodselect.assemble_zoo", shift=per("shift", of=SHIFTS), settings=ZOO),


use rule _scores as export_zoo with:
    input:
        samples="<study>/samples.parquet",
        shards=ZOO_SHARDS,
    output:
        folder=directory("<study>/oodselect/{shift}/predictions"),
    log:
        "<study>/logs/export_zoo/{shift}.log",
    params:
        job=job("oodselect.export_zoo", shift=per("shift", of=SHIFTS), settings=ZOO),


use rule _scores as select_subsets with:
    input:
        samples="<study>/samples.parquet",
        zoo=rules.assemble_zoo.output.zoo,
    output:
        **SELECTION,
        selections=directory("<study>/oodselect/{shift}/selections"),
    log:
        "<study>/logs/select_subsets/{shift}.log",
    group:
        "subsets"
    params:
        job=job(
            "oodselect.select_subsets",
            dataset=study.name,
            shift=wildcard("shift"),
            search=study.oodselect.part(SearchSettings),
            files=study.oodselect.subsets,
            seed=study.seed,
            watching=SUBSET_HASHES,
        ),


use rule _inference as score_subsets with:
    input:
        **parts("selection", **SELECTION),
        samples="<study>/samples.parquet",
        checkpoints=[source_checkpoint(run | {"shift": "{shift}"}) for run in SCORED_RUNS],
        images=[images_for(MODELS[run["model"]]) for run in SCORED_RUNS],
    output:
        predictions=directory("<study>/predictions/subsets/{shift}"),
        scores="<study>/oodselect/{shift}/model_scores.parquet",
    log:
        "<study>/logs/score_subsets/{shift}.log",
    params:
        job=job(
            "oodselect.score_subsets",
            shift=per("shift", of=SHIFTS),
            runs=SCORED_RUNS,
            files=study.oodselect.subsets,
            seed=study.seed,
            device=study.device,
            watching=SUBSET_HASHES,
        ),


use rule _scores as describe_subset with:
    input:
        **parts("selection", **SELECTION),
        samples="<study>/samples.parquet",
        images=IMAGES,
    output:
        compared="<study>/oodselect/{shift}/compared.parquet",
        enrichment="<study>/oodselect/{shift}/enrichment.parquet",
    log:
        "<study>/logs/describe_subset/{shift}.log",
    group:
        "subsets"
    params:
        job=job(
            "oodselect.describe_subset",
            shift=per("shift", of=SHIFTS),
            comparison=DESCRIBE.part(Comparison),
            seed=study.seed,
        ),


use rule _describing as propose_differences with:
    input:
        captioner=hub_note(DESCRIBE.captioner),
        proposer=hub_note(DESCRIBE.proposer),
        compared=rules.describe_subset.output.compared,
    output:
        captions="<study>/oodselect/{shift}/captions.parquet",
        proposals="<study>/oodselect/{shift}/proposals.parquet",
    log:
        "<study>/logs/propose_differences/{shift}.log",
    params:
        job=job(
            "oodselect.propose_differences",
            proposal=DESCRIBE.part(Proposal),
            source=study.dataset.source,
            pixels=DESCRIBED_PIXELS,
            seed=study.seed,
            device=study.device,
        ),


use rule _describing as rank_differences with:
    input:
        **parts("proposed", **rules.propose_differences.output) if DESCRIBE.proposer else {},
        ranker=hub_note(DESCRIBE.ranker),
        compared=rules.describe_subset.output.compared,
    output:
        differences="<study>/oodselect/{shift}/differences.parquet",
    log:
        "<study>/logs/rank_differences/{shift}.log",
    params:
        job=job(
            "oodselect.rank_differences",
            shift=wildcard("shift"),
            ranking=DESCRIBE.part(Ranking),
            source=study.dataset.source,
            pixels=DESCRIBED_PIXELS,
            seed=study.seed,
            device=study.device,
        ),


use rule _tables as join_oodselect with:
    input:
        parts=if_possible(
            "oodselect", expand("<study>/oodselect/{part}/summary.parquet", part=SHIFTS)
        ),
    output:
        summary="<study>/oodselect/summary.parquet",
    log:
        "<study>/logs/join_oodselect.log",
    group:
        "closing"
    params:
        job=job("concatenate"),


rule oodselect:
    input:
        RESULT_FILES["oodselect"],
        rules.samples.input,


rule zoo:
    input:
        if_possible("oodselect", expand(rules.assemble_zoo.output, shift=SHIFTS)),
        rules.samples.input,


rule zoo_predictions:
    input:
        if_possible("oodselect", expand(rules.export_zoo.output, shift=SHIFTS)),
        rules.zoo.input,
