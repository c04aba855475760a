from copy import deepcopy

import numpy as np
import pytest
import torch
from helpers import assert_resumes, banded_images

from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.config.graph import Node
from shortcut_audit.data.variables import intensity, values_of
from shortcut_audit.generators.causal import CausalModel
from shortcut_audit.generators.config import VAE, FineTuning
from shortcut_audit.generators.fine_tuning import fine_tune_generator
from shortcut_audit.generators.learned import fit_generator
from shortcut_audit.models.config import ModelConfig
from shortcut_audit.models.loading import load_classifier
from shortcut_audit.models.prediction import predict
from shortcut_audit.pipeline.steps.generators import train_node_classifier

pytestmark = pytest.mark.long
CPU = torch.device("cpu")
GRAPH = {"site": Node(), "sex": Node()}
SAMPLES, _, IMAGES = banded_images()
SAMPLES = SAMPLES.assign(sex=["F", "M"] * 200)
# With equal sites, a gain on the way from A to B would cancel against the loss on the way back.
SAMPLES.loc[(SAMPLES.index < 200) & (SAMPLES["site"] == "B"), "split"] = "val"
# Sex shows only faintly, so that there is room to amplify it.
SEX_REGION = np.s_[..., 8:, 6:]
IMAGES[::2][SEX_REGION] += 12
MODEL, VALUES = CausalModel.fitted(SAMPLES, GRAPH, 0), values_of(SAMPLES, GRAPH)
FACTUAL = VALUES[SAMPLES["split"] == "test"].query("site == 'A'")


class Brightness(torch.nn.Module):
    """Its logit for F is zero at the grey `level`, and grows by one for each `unit` above it."""

    def __init__(self, region, level, unit):
        super().__init__()
        self.region, self.level, self.unit = region, level, unit

    def forward(self, images):
        logit = (255 * images[self.region].mean(dim=(1, 2, 3)) - self.level) / self.unit
        return torch.stack([logit, torch.zeros_like(logit)], dim=1)


UNSURE = Brightness(SEX_REGION, IMAGES[SEX_REGION].mean(), 4)


def tuned(generator, predictors, images=IMAGES, **settings):
    generator, settings = deepcopy(generator), FineTuning(learning_rate=1e-3, **settings)
    fine_tune_generator(generator, MODEL, predictors, SAMPLES, images, settings, 0)
    return generator


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """A generator before and after fine-tuning, and a predictor and a judge of the site."""
    config = ModelConfig(width=8, training={"epochs": 10, "augment": {"shift": 0}})
    checkpoints = [tmp_path_factory.mktemp("site") / name for name in ("predictor", "judge")]
    for seed, checkpoint in enumerate(checkpoints):
        train_node_classifier("site", Node(), config, seed, "cpu", SAMPLES, IMAGES, checkpoint)
    predictor, judge = map(load_classifier, checkpoints)
    # Given wrong attributes, the decoder learns to ignore them.
    shuffled = SAMPLES.assign(site=np.random.default_rng(0).permutation([*SAMPLES["site"]]))
    settings = VAE(name="vae", width=8, steps=150, learning_rate=0.005)
    before = fit_generator(shuffled, IMAGES, GRAPH, settings, 0, CPU)
    return before, tuned(before, {"site": predictor, "sex": UNSURE}, steps=150), predictor, judge


def as_site_b(generator):
    return np.concatenate([*generator.counterfactuals(IMAGES, FACTUAL, FACTUAL.assign(site="B"))])


def share_taken_for_site_b(judge, generator):
    return (predict(judge, Condition(as_site_b(generator), np.arange(30)))[:, 1] > 0.5).mean()


def logits_before_and_after(predictor, generator):
    shown = IMAGES[FACTUAL.index], as_site_b(generator)
    return (predictor(torch.from_numpy(images) / 255) for images in shown)


def test_it_makes_a_generator_obey_in_the_eyes_of_another_judge(world):
    before, after, _, judge = world
    assert share_taken_for_site_b(judge, before) < 0.5
    assert share_taken_for_site_b(judge, after) > 0.9


def test_it_does_not_amplify_an_attribute_that_was_left_alone(world):
    """With its label as the target, the probability of the true sex would rise by 0.3."""
    own = np.arange(len(FACTUAL)), (FACTUAL["sex"] == "M").to_numpy(int)
    real, made = (z.softmax(dim=1)[own].mean() for z in logits_before_and_after(UNSURE, world[1]))
    assert real < 0.85
    assert made - real < 0.05


def test_it_keeps_the_generators_fit(world):
    batch, losses = torch.from_numpy(IMAGES[FACTUAL.index]) / 255, []
    for generator in world[:2]:
        torch.manual_seed(0)
        losses.append(generator.mechanism.loss(batch, generator.codes(FACTUAL)).item())
    assert losses[1] < 1.2 * losses[0]


def test_preservation_holds_the_logits_of_an_attribute_that_was_left_alone(world):
    """This predictor feels the site's band, and is too sure for its probabilities to show that."""
    before, _, predictor, judge = world
    sure, drifts = Brightness(np.s_[:], -50, 10), []
    for weight in (0, 1):
        generator = tuned(before, {"site": predictor, "sex": sure}, steps=90, preservation=weight)
        real, made = logits_before_and_after(sure, generator)
        drifts.append((made - real).abs().mean())
        # A generator that did nothing would hold the logits too.
        assert share_taken_for_site_b(judge, generator) > 0.5
    assert drifts[1] < 0.3 * drifts[0]


def test_it_goes_on_after_a_kill_as_if_there_had_been_none(world, tmp_path):
    before, _, predictor, _ = world

    def work(images):
        predictors = {"site": predictor, "sex": UNSURE}
        return tuned(before, predictors, images, steps=20, batch_size=100).mechanism.state_dict()

    assert_resumes(work, IMAGES, tmp_path)


def test_a_measured_intensity_is_learned_from_its_definition():
    samples, _, images = banded_images()
    levels = np.random.default_rng(0).integers(100, 250, len(images))
    images = np.zeros_like(images)
    images[..., 4:12, 4:12] = levels[:, None, None, None]
    graph = {"level": Node(kind="continuous")}
    samples, wrong = (samples.assign(level=own.astype(str)) for own in (levels, levels[::-1]))
    settings = VAE(name="vae", width=8, steps=60, learning_rate=0.005, temperature=0)
    generator = fit_generator(wrong, images, graph, settings, 0, CPU)
    factual = values_of(samples, graph)[samples["split"] == "test"]
    changed = factual.assign(level=350 - factual["level"])

    def error():
        generated = np.concatenate([*generator.counterfactuals(images, factual, changed)])
        return np.abs(list(map(intensity, generated)) - changed["level"]).mean()

    before, tuning = error(), FineTuning(steps=80, learning_rate=2e-3)
    fine_tune_generator(
        generator, CausalModel.fitted(samples, graph, 0), {}, samples, images, tuning, 0
    )
    assert error() < min(before / 3, 15)
