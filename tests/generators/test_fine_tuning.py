from copy import deepcopy

import numpy as np
import pytest
import torch
from helpers import assert_resumes, banded_images

from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.config.graph import Node
from shortcut_audit.data.variables import intensity, values_of
from shortcut_audit.generators.causal.model import CausalModel
from shortcut_audit.generators.config import VAE, FineTuning
from shortcut_audit.generators.fine_tuning import fine_tune
from shortcut_audit.generators.learned import train_generator
from shortcut_audit.models.attribute_classifiers import train_attribute_classifier
from shortcut_audit.models.config import ModelConfig
from shortcut_audit.models.prediction import predict

CPU = torch.device("cpu")
GRAPH = {"site": Node(), "sex": Node()}


@pytest.fixture(scope="module")
def world():
    """Sex shows only faintly, so that there is room to amplify it."""
    samples, _, images = banded_images()
    samples = samples.assign(sex=["F", "M"] * 200)
    images[::2, :, 8:] += 12
    model, values = CausalModel.fitted(samples, GRAPH, 0), values_of(samples, GRAPH)
    config = ModelConfig(width=8, training={"epochs": 10, "augment": {"shift": 0}})
    readers = [
        {
            name: train_attribute_classifier(
                samples, images, variable, values[name], config, seed, CPU
            )[0]
            for name, variable in model.variables.items()
        }
        for seed in (0, 1)
    ]
    # Given wrong attributes, the decoder learns to ignore them.
    shuffled = samples.assign(site=np.random.default_rng(0).permutation(samples["site"]))
    settings = VAE(name="vae", width=8, steps=150, learning_rate=0.005)
    before = train_generator(shuffled, images, GRAPH, settings, 0, CPU)
    after = deepcopy(before)
    fine_tune(
        after, model, readers[0], samples, images, FineTuning(steps=150, learning_rate=1e-3), 0
    )
    return images, values[samples["split"] == "test"].query("site == 'A'"), before, after, readers


def read(reader, images):
    return predict(reader, Condition(images, np.arange(len(images))))


def as_site_b(generator, images, factual):
    return np.concatenate([*generator.counterfactuals(images, factual, factual.assign(site="B"))])


def test_it_makes_a_generator_obey_in_the_eyes_of_another_judge(world):
    images, factual, before, after, (_, judges) = world
    shares = [read(judges["site"], as_site_b(g, images, factual))[:, 1] for g in (before, after)]
    assert (shares[0] > 0.5).mean() < 0.5
    assert (shares[1] > 0.5).mean() > 0.9


def test_it_does_not_amplify_an_attribute_that_was_left_alone(world):
    images, factual, _, after, (predictors, _) = world
    own = np.arange(len(factual)), (factual["sex"] == "M").to_numpy(int)
    real, made = (
        read(predictors["sex"], shown)[own].mean()
        for shown in (images[factual.index], as_site_b(after, images, factual))
    )
    assert real < 0.85
    assert made - real < 0.05


def test_it_keeps_the_generators_fit(world):
    images, factual, before, after, _ = world
    batch, losses = torch.from_numpy(images[factual.index]) / 255, []
    for generator in (before, after):
        torch.manual_seed(0)
        losses.append(generator.mechanism.loss(batch, generator.codes(factual)).item())
    assert losses[1] < 1.2 * losses[0]


def test_preservation_holds_the_logits_of_an_attribute_that_was_left_alone(world):
    images, factual, before, after, (predictors, _) = world
    samples = banded_images()[0].assign(sex=["F", "M"] * 200)
    held, settings = deepcopy(before), FineTuning(steps=150, learning_rate=1e-3, preservation=30)
    fine_tune(held, CausalModel.fitted(samples, GRAPH, 0), predictors, samples, images, settings, 0)
    real, loose, tight = (
        np.diff(np.log(read(predictors["sex"], shown)))
        for shown in (
            images[factual.index],
            *(as_site_b(g, images, factual) for g in (after, held)),
        )
    )
    assert np.abs(tight - real).mean() < 0.7 * np.abs(loose - real).mean()


def test_it_goes_on_after_a_kill_as_if_there_had_been_none(world, tmp_path):
    images, _, before, _, (predictors, _) = world
    samples = banded_images()[0].assign(sex=["F", "M"] * 200)
    model, settings = CausalModel.fitted(samples, GRAPH, 0), FineTuning(steps=20, batch_size=100)

    def work(images):
        fine_tune(tuned := deepcopy(before), model, predictors, samples, images, settings, 0)
        return tuned.mechanism.state_dict()

    assert_resumes(work, images, tmp_path)


def test_a_measured_intensity_is_learned_from_its_definition():
    samples, _, images = banded_images()
    levels = np.random.default_rng(0).integers(100, 250, len(images))
    images = np.zeros_like(images)
    images[..., 4:12, 4:12] = levels[:, None, None, None]
    graph = {"level": Node(kind="continuous")}
    samples, wrong = (samples.assign(level=own.astype(str)) for own in (levels, levels[::-1]))
    settings = VAE(name="vae", width=8, steps=100, learning_rate=0.005, temperature=0)
    generator = train_generator(wrong, images, graph, settings, 0, CPU)
    factual = values_of(samples, graph)[samples["split"] == "test"]
    changed = factual.assign(level=350 - factual["level"])

    def error():
        generated = np.concatenate([*generator.counterfactuals(images, factual, changed)])
        return np.abs(list(map(intensity, generated)) - changed["level"]).mean()

    before, tuning = error(), FineTuning(steps=150, learning_rate=2e-3)
    fine_tune(generator, CausalModel.fitted(samples, graph, 0), {}, samples, images, tuning, 0)
    assert error() < min(before / 3, 15)
