"""One suite for every image mechanism."""

import math

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import BAND, assert_resumes, banded_images
from pydantic import TypeAdapter

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.config.graph import Node
from shortcut_audit.data.variables import values_of
from shortcut_audit.generators.config import KINDS, Learned
from shortcut_audit.generators.learned import MECHANISMS, Generator, fit_generator, new_mechanism
from shortcut_audit.generators.mechanisms.base import Shape
from shortcut_audit.generators.mechanisms.flow import integrate, times

CPU = torch.device("cpu")
SAMPLES, PLAIN, IMAGES = banded_images()
GRAPH = {"site": Node()}
VARIANTS = {
    "vae": {"kind": "vae"},
    "hvae": {"kind": "hvae"},
    "detail": {"kind": "hvae", "detail": True},
    "mediator": {"kind": "hvae", "prior": "mediator"},
    "gan": {"kind": "gan", "learning_rate": 0.002},
    "flow": {"kind": "flow", "solver_steps": 12, "guidance": 1},
    "local": {"kind": "local"},
}
each_variant = pytest.mark.parametrize("variant", VARIANTS)


def settings_of(variant, **more):
    given = {"name": variant, "width": 8, "batch_size": 16, "learning_rate": 0.005}
    return TypeAdapter(Learned).validate_python(given | VARIANTS[variant] | more)


def shaken(variant, channels=1, size=16, **more):
    """Many layers start at zero, which would hide what they do."""
    torch.manual_seed(0)
    shape = Shape(channels, size, {"site": 2, "age": 2})
    mechanism = new_mechanism(shape, settings_of(variant, **more)).requires_grad_(False)
    for parameter in mechanism.parameters():
        parameter += 0.02 * torch.randn_like(parameter)
    return mechanism, torch.rand(2, channels, size, size), torch.tensor([[1, 0, 0.5, 1]] * 2)


def test_every_kind_is_tested_here():
    assert {v["kind"] for v in VARIANTS.values()} == set(MECHANISMS) == set(KINDS) - {"phantom"}


@each_variant
@pytest.mark.parametrize(("channels", "size"), [(1, 28), (3, 28), (1, 75), (3, 224)])
def test_at_temperature_one_only_an_action_changes_the_image(variant, channels, size):
    mechanism, images, parents = shaken(variant, channels, size, temperature=1)
    assert mechanism.loss(images, parents) > 0
    noise = mechanism.abduct(images, parents)
    torch.testing.assert_close(mechanism.predict(noise, parents), images)
    changed = mechanism.predict(noise, parents.roll(1, dims=1))
    assert changed.shape == images.shape
    assert 0 <= changed.min() < changed.max() <= 1
    assert (changed - images).abs().max() > 1e-4


@each_variant
def test_a_counterfactual_depends_on_neither_chance_nor_its_batch(variant):
    mechanism, images, parents = shaken(variant, temperature=0.1)
    others = torch.stack([parents[0].roll(1), parents[1]])
    together = mechanism.predict(mechanism.abduct(images, parents), others)
    alone = mechanism.predict(mechanism.abduct(images[1:], parents[1:]), others[1:])
    torch.testing.assert_close(alone, together[1:], atol=1e-4, rtol=0)


@pytest.mark.long
@each_variant
def test_counterfactuals_approach_a_known_effect_after_a_checkpoint(variant, tmp_path):
    settings, path = settings_of(variant, steps=400, temperature=1), tmp_path / "g.safetensors"
    fit_generator(SAMPLES, IMAGES, GRAPH, settings, 0, CPU).save(path)
    factual = values_of(SAMPLES.query("split == 'test' and site == 'A'"), GRAPH)
    generator = Generator.load(path, settings.inference, CPU)
    made = np.concatenate([*generator.counterfactuals(IMAGES, factual, factual.assign(site="B"))])
    assert np.abs(made.astype(int) - (PLAIN[factual.index] + BAND)).mean() < 0.5 * BAND.mean()


@each_variant
def test_held_out_images_do_not_reach_the_generator(variant):
    altered = np.where((SAMPLES["split"] == "train").to_numpy().reshape(-1, 1, 1, 1), IMAGES, 9)
    first, second = (
        fit_generator(SAMPLES, images, GRAPH, settings_of(variant, steps=7), 0, CPU).mechanism
        for images in (IMAGES, altered)
    )
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)


def test_even_levels_show_a_small_site_as_often_as_a_large_one():
    samples = pd.concat([SAMPLES] * 8, ignore_index=True).assign(split="train")
    samples["site"], drawn = np.where(samples.index % 10, "A", "B"), []
    images = np.zeros((len(samples), *IMAGES.shape[1:]), np.uint8)
    images[samples["site"] == "B"] = 255

    def noting(batch, rows):
        drawn.append(batch.mean().item())
        return batch

    settings = settings_of("vae", steps=6, batch_size=256, even_levels=True)
    fit_generator(samples, images, GRAPH, settings, 0, CPU, noting)
    assert np.mean(drawn) == pytest.approx(0.5, abs=0.08)


def test_a_diverging_generator_says_so():
    with pytest.raises(AuditError, match="vae diverged"):
        fit_generator(SAMPLES, IMAGES, GRAPH, settings_of("vae", learning_rate=1e4), 0, CPU)


@pytest.mark.parametrize(("variant", "moves"), [("hvae", False), ("mediator", True)])
def test_only_a_mediator_follows_its_prior(variant, moves):
    mechanism, images, parents = shaken(variant)
    noise, drawn = mechanism.abduct(images, parents), []
    for mediation in (0, 1):
        mechanism.inference = mechanism.inference.model_copy(update={"mediation": mediation})
        drawn.append(mechanism.predict(noise, parents.roll(1, dims=1)))
    assert torch.equal(*drawn) != moves


@pytest.mark.parametrize(("guidance", "moves"), [({"site": 3}, True), ({"age": 3}, False)])
def test_only_an_attribute_that_changed_is_guided(guidance, moves):
    drawn = []
    for weights in (1, guidance):
        mechanism, images, parents = shaken("flow", guidance=weights)
        drawn.append(mechanism.predict(mechanism.abduct(images, parents), parents[:, [1, 0, 2, 3]]))
    assert torch.equal(*drawn) != moves


def test_the_solver_follows_the_flow_of_a_gaussian_both_ways():
    def spread(time):
        return math.hypot(3 * math.cos(time), math.sin(time))

    def velocity(state, time):
        return -8 * math.sin(time) * math.cos(time) / spread(time) ** 2 * state

    grid, start = times(0.1, 30, 64), torch.ones(1)
    end = integrate(velocity, start, grid)
    assert end.item() == pytest.approx(spread(grid[-1]) / spread(grid[0]), rel=0.01)
    assert integrate(velocity, end, grid[::-1]).item() == pytest.approx(1, rel=0.01)


@pytest.mark.long
@each_variant
def test_training_goes_on_after_a_kill_as_if_there_had_been_none(variant, tmp_path):
    settings = settings_of(variant, steps=30, width=16, batch_size=4, augment={"flip": True})

    def work(images):
        return fit_generator(SAMPLES, images, GRAPH, settings, 0, CPU).mechanism.state_dict()

    assert_resumes(work, IMAGES, tmp_path, (0.4, 0.97))


@each_variant
def test_it_trains_in_mixed_precision_and_keeps_full_weights(variant):
    full, mixed = (
        fit_generator(SAMPLES, IMAGES, GRAPH, settings_of(variant, steps=4, precision=own), 0, CPU)
        for own in ("full", "mixed")
    )
    pairs = list(zip(full.mechanism.parameters(), mixed.mechanism.parameters(), strict=True))
    assert {ours.dtype for _, ours in pairs} == {torch.float32}
    assert 0 < max((theirs - ours).abs().max() for theirs, ours in pairs) < 0.1


@pytest.mark.long
def test_detail_latents_keep_an_image_under_no_a_tiny_and_an_undone_intervention():
    random = np.random.default_rng(0)
    images = IMAGES + random.integers(24, size=IMAGES.shape, dtype=np.uint8)
    batch, values, errors = torch.from_numpy(images[:64]) / 255, values_of(SAMPLES, GRAPH)[:64], []
    for detail in (False, True):
        settings = settings_of("hvae", steps=300, detail=detail, temperature=0, learning_rate=0.01)
        generator = fit_generator(SAMPLES, images, GRAPH, settings, 0, CPU)
        own = generator.codes(values)
        other = own.flip(1)
        with torch.no_grad():
            there = generator.generate(batch, own, other)
            ends = [generator.generate(batch, own, own.lerp(other, share)) for share in (0, 0.001)]
            ends.append(generator.generate(there, other, own))
        errors.append(np.array([255 * (end - batch).abs().mean() for end in ends]))
        assert 255 * (there - batch).abs().mean() > 15
    assert (errors[1] < 0.5 * errors[0]).all()


@each_variant
def test_each_kind_trains_resumes_and_draws_on_any_device(variant, tmp_path, device):
    settings = settings_of(variant, steps=5, width=4, batch_size=4)
    factual = values_of(SAMPLES, GRAPH)[:2]

    def work(images):
        generator = fit_generator(SAMPLES, images, GRAPH, settings, 0, device)
        (drawn,) = generator.counterfactuals(IMAGES, factual, factual.assign(site="B"))
        return {"drawn": drawn, **generator.mechanism.cpu().state_dict()}

    assert_resumes(work, IMAGES, tmp_path, [0.7])
