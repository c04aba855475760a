# From the wildcards of OODSelect's jobs to their settings and files.

from shortcut_audit.audits.oodselect.runs import run_id
from shortcut_audit.planning.inputs import folder_state, has_new_revision
from shortcut_audit.study.zoo import file_key

ZOO, DESCRIBE = study.oodselect.zoo, study.oodselect.describe
MEMBERS = {member.key: member for member in ZOO.members}
ENCODERS = [encoder.key for encoder in ZOO.encoders]
BACKBONES = [network.key for network in ZOO.networks if network.frozen]
FINETUNED = [key for key, member in MEMBERS.items() if not member.frozen]
SHARDS = ZOO.shards
ZOO_SHARDS = expand(
    "<study>/predictions/zoo/{{shift}}/{member}/shard-{shard}",
    member=MEMBERS,
    shard=range(len(SHARDS)),
)
HUB_MODELS = {file_key(name, name): name for name in study.hub_models}
DESCRIBED_PIXELS = study.dataset.pixels.model_copy(update={"image_size": DESCRIBE.image_size})
SELECTION_TABLES = "summary trials subsets accuracies permutations overlaps class_shares".split()
# A model is not trained on the source for the selected subset alone.
SCORED_RUNS = [
    run
    for run in MODEL_RUNS
    if run["model"] in FINISHED or study.oodselect.subsets or "stress" in study.planned_audits
]
SHOWN_TABLES = [
    *SELECTION_TABLES,
    "enrichment",
    *["differences"] * bool(DESCRIBE.ranker),
    *["model_scores"] * bool(SCORED_RUNS and IMAGES),
]
OODSELECT_TABLES = [
    "<study>/oodselect/summary.parquet",
    *expand("<study>/oodselect/{shift}/{table}.parquet", shift=SHIFTS, table=SHOWN_TABLES),
]


def shift_tables(names):
    return expand("<study>/oodselect/{{shift}}/{table}.parquet", table=names)


def of_each_shift(paths):
    return if_possible("oodselect", expand(paths, shift=SHIFTS))


def shard_runs(wildcards):
    return [run_id(wildcards.member, number) for number in SHARDS[int(wildcards.shard)]]


def member_network(wildcards):
    return MEMBERS[wildcards.member].part(Network)


def member_images(wildcards):
    return images_for(MEMBERS[wildcards.member])


def member_weights(wildcards):
    return weights_for(MEMBERS[wildcards.member])


def member_encoder(wildcards):
    return hub_note(MEMBERS[wildcards.member].model)


def member_tokens(wildcards):
    return MEMBERS[wildcards.member].max_tokens


def hub_note(name):
    return f"<study>/models/hub/{file_key(name, name)}.txt" if name else []


def hub_name(wildcards):
    return HUB_MODELS[wildcards.model]


def hub_folder_state(wildcards):
    return folder_state(hub_name(wildcards))


def hub_moved_on(wildcards):
    return has_new_revision(hub_name(wildcards), RESULTS / f"models/hub/{wildcards.model}.txt")


def subset_hashes(wildcards):
    return [sha256(file) for file in study.oodselect.subsets]


def if_proposed(path):
    return path if DESCRIBE.proposer else []
