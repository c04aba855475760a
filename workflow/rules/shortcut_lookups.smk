# The runs of the marker benchmark, and their files.

from shortcut_audit.audits.shortcut.runs import Run
from shortcut_audit.study.shortcut import CONTROL

RATES = {rates.key: rates for rates in study.shortcut.rates}
SHORTCUT_RUNS = [
    Run(model.name, seed, marker.name, rates)
    for model in study.trained
    for seed in model.seeds
    for marker in study.shortcut.markers
    for rates in RATES.values()
]
# Triplets show each model's first seed, unmarked and under the strongest cue.
SHOWN_RUNS = [
    run
    for run in SHORTCUT_RUNS
    if run.seed == MODELS[run.model].seeds[0] and run.rates in (CONTROL, study.shortcut.strongest)
]
SMALLEST_MODEL = min(
    study.trained or study.models, key=lambda model: model.size_in(study.dataset.image_size)
)


def variant_of(run):
    """The control sees no marker, so all markers share it."""
    return "unmarked" if run.rates == CONTROL else f"{run.marker}-{run.rates.key}"


VARIANTS = {variant_of(run): run for run in SHORTCUT_RUNS}


def for_runs(pattern, runs):
    return [pattern.format(model=run.model, seed=run.seed, variant=variant_of(run)) for run in runs]


def rates_of(wildcards):
    return RATES[wildcards.rates]


def injection_of(wildcards):
    rates = VARIANTS[wildcards.variant].rates
    return [] if rates == CONTROL else f"<study>/shortcut/injections/{rates.key}.parquet"


def markers_of(wildcards):
    run = VARIANTS.get(wildcards.get("variant"))
    alone = run and run.rates != CONTROL
    return [marker for marker in study.shortcut.markers if not alone or marker.name == run.marker]


def bitmap_hashes(wildcards):
    return [sha256(marker.file.expanduser()) for marker in markers_of(wildcards) if marker.file]
