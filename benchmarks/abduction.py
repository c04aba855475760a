"""How much of an image the Morpho-MNIST HVAE keeps, with and without its detail latents.

    PYTHONPATH=tests python benchmarks/abduction.py [--folder DIR]

The study `morphomnist` runs first, unless the folder has its results. The targets are the
published HVAE's figures.
"""

import pandas as pd
import torch
from measuring import IS_TINY, data, main, table, tell
from workflows import run_study, shipped, shrunk

from shortcut_audit.api import load_study, read_table
from shortcut_audit.data.conditions import to_float
from shortcut_audit.data.config.graph import Intervention
from shortcut_audit.data.images.array import open_images
from shortcut_audit.data.variables import values_of
from shortcut_audit.generators.causal import CausalModel
from shortcut_audit.generators.learned import Generator
from shortcut_audit.models.devices import CPU

# Factors on the thickness. The intensity follows it through the causal graph.
FACTORS = {"None": 1, "0.1% thicker": 1.001, "1% thicker": 1.01, "20% thicker": 1.2}


@torch.no_grad()
def distances(generator, model, samples, images):
    """The distance from the original after each intervention, and after its reverse too."""
    factual = values_of(samples, model.graph)[samples["split"] == "test"]
    changed = {
        name: model.counterfactual(factual, "thickness", factor * factual["thickness"], 0)
        for name, factor in FACTORS.items()
    }
    for node in model.graph:
        changed[f"do({node})"] = model.intervene(samples, Intervention(node=node), "test", 0)[1]
    originals, before = to_float(images[factual.index], CPU), generator.codes(factual)
    for name, values in changed.items():
        there = generator.generate(originals, before, after := generator.codes(values))
        ends = {"There": there, "And back": generator.generate(there, after, before)}
        yield name, {way: 255 * (end - originals).abs().mean().item() for way, end in ends.items()}


def morphomnist():
    study = shipped("morphomnist")
    study["dataset"]["root"] = str(data("morphomnist"))
    if IS_TINY:
        study["dataset"]["split"] = {"train": 0.98, "val": 0.01, "test": 0.01}
        study["generators"] = [own for own in study["generators"] if own["kind"] == "hvae"]
    return shrunk(study)


def measure(folder):
    results = run_study(folder, morphomnist())
    (settings,) = (
        g for g in load_study(folder / "morphomnist.yaml").generators if g.kind == "hvae"
    )
    generator = Generator.load(
        results / "models/fine-tuned/hvae.safetensors", settings.inference, CPU
    )
    given = (
        CausalModel.from_path(results / "models/graph.safetensors"),
        read_table(results / "samples.parquet"),
        open_images(results / "images.npy"),
    )
    with_detail = pd.DataFrame(dict(distances(generator, *given))).T
    generator.mechanism.detail = None
    without = pd.DataFrame(dict(distances(generator, *given))).T
    table("Intervention", with_detail.join(without.add_suffix(", without detail")))
    rows = read_table(results / "counterfactuals/summary.parquet").query("generator == 'hvae'")
    composition = rows.query("metric == 'composition_l1'").set_index("cycles")["value"]
    errors = rows.query("metric == 'mae' and attribute == 'intensity'").set_index("intervention")
    tell("Composition, one cycle", composition[1], most=0.44)
    tell("Composition, ten cycles", composition[10], most=1.55)
    tell("Intensity MAE, do(thickness)", errors["value"]["thickness"], most=1.99)
    tell("Intensity MAE, do(digit)", errors["value"]["digit"], most=2.1)


if __name__ == "__main__":
    main(measure)
