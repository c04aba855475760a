"""Generators with known faults go through the real judges and scores."""

import numpy as np
import pytest
import torch
from helpers import BAND, banded_images

from shortcut_audit.api import read_table
from shortcut_audit.audits.counterfactuals.checks import Results
from shortcut_audit.audits.counterfactuals.evidence import Evidence
from shortcut_audit.audits.counterfactuals.section import section
from shortcut_audit.audits.counterfactuals.steps.networks import classify_attribute, embed
from shortcut_audit.audits.counterfactuals.steps.scoring import score_counterfactuals
from shortcut_audit.audits.protocol import Context
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.generators.causal import CausalModel
from shortcut_audit.generators.config import VAE
from shortcut_audit.generators.learned import Generator
from shortcut_audit.generators.mechanisms.base import Mechanism, Shape
from shortcut_audit.generators.store import NULL_EDIT, Store, StoreWriter
from shortcut_audit.generators.validity import failure_reason_of
from shortcut_audit.pipeline.steps.generators import train_generator, train_node_classifier
from shortcut_audit.study.schema import Study

pytestmark = pytest.mark.long
STUDY = Study(
    name="known",
    dataset={"format": "phantom"},
    shifts=[{"attribute": "site", "source": "A", "target": "B"}],
    graph={"site": "binary", "level": "continuous"},
    generators=[{"name": name, "temperature": 0} for name in ("idle", "exact", "fading")],
    counterfactuals={"interventions": ["site"]},
    judge={"width": 8, "training": {"epochs": 20, "augment": {"shift": 0}}},
)


class Known(Mechanism):
    """Adds or removes `obedience` times the band, and `fade` grey levels on each pass."""

    def __init__(self, obedience, fade):
        super().__init__(Shape(1, 16, {"site": 2, "level": 2}))
        self.band = torch.nn.Parameter(obedience * torch.from_numpy(BAND) / 255)
        self.fade, self.inference = fade, STUDY.generators[0].inference

    def encode(self, images, parents):
        return [images]

    def decode(self, latents, parents, factual):
        step = (parents - factual)[:, 1].view(-1, 1, 1, 1)
        return latents[0] + step * self.band + self.fade / 255, 1

    def loss(self, images, parents):
        raise NotImplementedError


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    home, (samples, plain, images) = tmp_path_factory.mktemp("known"), banded_images()
    # The level must vary by more than the pictures' own shapes do, or no judge could read it.
    fainter = plain // 2 + np.uint8(np.arange(400) * 37 % 81).reshape(-1, 1, 1, 1)
    images, plain = images - plain + fainter, fainter
    samples = samples.assign(level=plain.mean(axis=(1, 2, 3)).astype(str))
    data = {"samples": samples, "images": images}
    folders = write_stores(home, samples, images)
    stores, inferred = list(map(Store.from_path, folders)), {}
    seen = {
        "interventions": STUDY.interventions,
        "split": "test",
        "samples": samples,
        "images": images,
    }
    shown = {"device": "cpu", "originals": images, "stores": stores, **seen}
    for name, node in STUDY.nodes.items():
        own = {"name": name, "node": node, "checkpoint": home / f"{name}.safetensors"}
        train_node_classifier(config=STUDY.judge, seed=0, device="cpu", **own, **data)
        inferred[name] = classify_attribute(**own, **shown)
    vae = home / "vae.safetensors"
    train_generator(VAE(name="v", width=4, steps=60), {}, 0, "cpu", checkpoint=vae, **data)
    evidence = Evidence(
        graph=STUDY.nodes,
        seed=0,
        latents=dict(embed("minimality", weights=vae, **shown)),
        predictions={name: dict(own.predictions) for name, own in inferred.items()},
        features={"judges": [dict(own.features) for own in inferred.values()]},
        **seen,
    )
    temperatures = {generator.name: 0 for generator in STUDY.generators}
    summary = score_counterfactuals(evidence, stores, temperatures)
    return summary, Context(STUDY, Cohort(samples, images), None), folders


def write_stores(home, samples, images):
    model, stores = CausalModel.fitted(samples, STUDY.nodes, 0), []
    for settings, faults in zip(STUDY.generators, [(0, 0), (1, 0), (1, 0.25)], strict=True):
        generator = Generator(Known(*faults), list(model.variables.values()), settings)
        for own in STUDY.interventions:
            store = StoreWriter(home / own.key / "generated" / settings.name, samples, images)
            factual, changed = model.intervene(samples, own, "test", 0)
            edited, null = (
                generator.counterfactuals(images, factual, v) for v in (changed, factual)
            )
            store.write_counterfactuals(edited, own.node, factual, changed)
            store.write_images(NULL_EDIT, null, len(factual))
            store.write_cycles(factual.index, *generator.cycles(images, factual, changed))
            stores.append(store)
        stores.append(StoreWriter(home / "composition/generated" / settings.name, samples, images))
        stores[-1].write_cycles(factual.index, *generator.cycles(images, factual))
    return [store.folder for store in stores]


def values(scored, generator, metric, where="shift.isna()"):
    rows = scored[0].query(f"generator == '{generator}' and metric == '{metric}' and {where}")
    return rows["value"].tolist()


def test_a_generator_that_returns_its_input_passes_composition_and_fails_effectiveness(scored):
    assert values(scored, "idle", "composition_l1") == [0, 0]
    assert values(scored, "idle", "composition_embedding_judges") == pytest.approx([0, 0], abs=1e-5)
    assert values(scored, "idle", "reversibility_l1") == [0, 0]
    assert values(scored, "idle", "accuracy") == values(scored, "idle", "f1") == [0]
    assert values(scored, "idle", "cld") == pytest.approx([0.295], abs=1e-3)
    assert "for the source" in failure_reason_of(
        scored[0].query("generator == 'idle' and shift.notna()")
    )


def test_true_counterfactuals_score_as_real_images_do(scored):
    summary = scored[0]
    assert values(scored, "exact", "accuracy") == values(scored, "exact", "f1") == [1]
    assert values(scored, "exact", "change_l1") == [BAND.mean()]
    assert failure_reason_of(summary.query("generator == 'exact' and shift.notna()")) is None
    (own_error,) = summary.query("metric == 'judge_mae'")["value"]
    assert own_error < 0.6 * scored[1].samples["level"].astype(float).std()
    assert values(scored, "exact", "mae")[0] == pytest.approx(own_error, rel=0.4)
    for metric in ("fid_judges", "kid_judges"):
        exact, idle = (values(scored, g, metric, "shift.notna()")[0] for g in ("exact", "idle"))
        assert abs(exact) < 0.2 * idle


def test_errors_too_small_to_be_stored_add_up_over_cycles(scored):
    assert values(scored, "fading", "composition_l1") == pytest.approx([0.25, 2.5], abs=0.01)
    assert values(scored, "fading", "reversibility_l1") == pytest.approx([0.5, 5], abs=0.01)


def test_the_stored_table_names_sample_intervention_and_attributes(scored):
    _, context, stores = scored
    table = read_table(stores[0] / "samples.parquet")
    assert table["sample_id"].tolist() == context.samples.loc[table["row"], "sample_id"].tolist()
    facts = table[["intervention", "factual_site", "counterfactual_site"]].drop_duplicates()
    assert facts.to_numpy().tolist() == [["site", "A", "B"]]
    assert table["counterfactual_level"].equals(table["factual_level"])


def test_the_comparison_table_puts_each_number_under_its_generator(scored):
    summary, context, stores = scored
    results = Results(summary, list(map(Store.from_path, stores)))
    shown = section(STUDY.audit("counterfactuals"), context, results)
    table = shown.blocks[0]
    assert table.header[2:] == ["idle", "exact", "fading", "Real images"]
    cells = [(row[1], [cell.partition(" ")[0] for cell in row[2:]]) for row in table.rows]
    assert ("Composition, pixels, 10 cycles", ["0.00", "0.00", "2.50", ""]) in cells
    assert cells.count(("site: accuracy", ["0.0%", "100.0%", "100.0%", "100.0%"])) == 2
    assert ["not be trusted" in finding for finding in shown.findings[:2]] == [True, False]


def test_realism_is_judged_on_equally_many_images(scored):
    sizes = scored[0].query("metric == 'fid_judges'").groupby("shift", dropna=False)["n"]
    assert sizes.agg(set).tolist() == [{30}, {60}]
