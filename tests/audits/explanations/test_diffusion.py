import itertools
import math

import numpy as np
import pytest
import torch
from helpers import samples_table

from shortcut_audit.api import AuditError
from shortcut_audit.audits.explanations.config import Diffusion, Sampling
from shortcut_audit.audits.explanations.sampler import (
    LINEAR_SCHEDULE,
    Denoiser,
    Guidance,
    pretrained_denoiser,
    sample,
    trained_denoiser,
    within_cone,
)
from shortcut_audit.core.files import write_text
from shortcut_audit.generators.learned import fit_generator
from shortcut_audit.pipeline.steps.models import fetch_hub_model

CPU = torch.device("cpu")
SPREAD, CENTRE = 0.1, 0.5


def degrees(first, second):
    return torch.cosine_similarity(first, second).clamp(-1, 1).acos().rad2deg()


def test_the_cone_keeps_a_direction_inside_and_turns_one_outside_onto_its_edge():
    torch.manual_seed(0)
    robust, subject = torch.randn(2, 500, 3, dtype=torch.float64)
    found, apart = within_cone(robust, 1e-20 * subject, 30), degrees(robust, subject)
    assert (apart < 30).any()
    assert found.norm(dim=1).numpy() == pytest.approx(1)
    assert degrees(found, subject).numpy() == pytest.approx(apart.clamp(max=30).numpy(), abs=1e-4)
    assert degrees(found, robust).numpy() == pytest.approx((apart - 30).relu().numpy(), abs=1e-4)


@pytest.mark.parametrize(
    ("robust", "subject", "expected"),
    [
        ([0, 5], [2, 0], [math.sqrt(3) / 2, 0.5]),
        ([0, 0], [3, 4], [0.6, 0.8]),
        ([6, 8], [3, 4], [0.6, 0.8]),
        ([-0.3, -0.4], [3, 4], [0.6, 0.8]),
        ([0, 1e-30], [1e-30, 0], [math.sqrt(3) / 2, 0.5]),
        ([1, 2], [0, 0], [0, 0]),
        ([0, 0], [0, 0], [0, 0]),
    ],
)
def test_the_cone_has_an_answer_for_zero_parallel_and_opposite_gradients(robust, subject, expected):
    found = within_cone(
        *(torch.tensor([own], dtype=torch.float32) for own in (robust, subject)), 30
    )
    assert found[0].tolist() == pytest.approx(expected, abs=1e-6)


def two_modes(share=0.5):
    """Each pixel is N(+CENTRE, SPREAD) with this chance, or else N(-CENTRE, SPREAD)."""

    def estimate(noisy, step):
        signal = LINEAR_SCHEDULE[step]
        mode, variance = math.sqrt(signal) * CENTRE, signal * SPREAD**2 + 1 - signal
        lean = torch.tanh(noisy * mode / variance + math.log(share / (1 - share)) / 2)
        return math.sqrt(1 - signal) * (noisy - mode * lean) / variance, -1.0

    return Denoiser(LINEAR_SCHEDULE, estimate)


def drawn(originals, guidance=None, masked=False, denoiser=None, **settings):
    torch.manual_seed(0)
    settings = {"steps": 50, "distance_weight": 0.15} | settings
    noises = (torch.randn_like(originals) for _ in itertools.count())
    return sample(
        denoiser or two_modes(), originals, noises, Sampling(**settings), guidance, masked
    )


def test_from_pure_noise_the_sampler_draws_the_distribution_whose_score_it_has():
    settings = {"steps": 500, "start": 1, "distance_weight": 0}
    values = drawn(torch.zeros(1, 1, 140, 140), denoiser=two_modes(0.3), **settings)
    assert (values > 0).float().mean().item() == pytest.approx(0.3, abs=0.015)
    assert values.abs().mean().item() == pytest.approx(CENTRE, abs=0.005)
    assert values.abs().std().item() == pytest.approx(SPREAD, rel=0.07)


def test_a_later_start_and_the_distance_term_keep_more_of_the_image():
    originals = torch.full((1, 1, 40, 40), CENTRE)

    def kept(start, weight):
        return (drawn(originals, start=start, distance_weight=weight) > 0).float().mean()

    assert kept(0.6, 0) < 0.55 < 0.9 < kept(0.6, 2)
    assert kept(0.06, 0) > 0.99


@pytest.mark.parametrize("x0_prediction", [True, False])
def test_guidance_moves_the_pixel_that_the_subject_reads_and_the_cone_the_guides_too(x0_prediction):
    originals = torch.full((200, 1, 2, 2), -CENTRE)
    subject, guide = (lambda x: x[:, 0, 0, 0]), (lambda x: x[:, 0, 1, 1])

    def flipped(guide):
        guidance = Guidance(subject, guide, x0_prediction)
        values = drawn(
            originals, guidance, steps=200, start=0.1, class_weight=40, distance_weight=3
        )
        return (values > 0).float().mean(dim=0).flatten().tolist()

    assert flipped(None) == pytest.approx([1, 0, 0, 0], abs=0.15)
    assert flipped(guide) == pytest.approx([1, 0, 0, 1], abs=0.15)


def test_x0_prediction_passes_the_gradient_back_through_the_denoiser():
    noisy = torch.ones(1, 2, requires_grad=True)
    clean = noisy * torch.tensor([3.0, 4.0])
    on, off = (Guidance(torch.sum, None, own).direction(clean, noisy, 30) for own in (True, False))
    assert on[0].tolist() == pytest.approx([0.6, 0.8])
    assert off[0].tolist() == pytest.approx([0.5**0.5] * 2)


def test_the_mask_leaves_pixels_far_from_the_edit_exactly_as_they_were():
    originals = torch.full((8, 1, 16, 16), -CENTRE)
    guidance = Guidance(lambda x: x[:, 0, 3, 3], None, False)
    settings = {"steps": 200, "start": 0.05, "class_weight": 30, "mask_threshold": 0.7}
    free, masked = (drawn(originals, guidance, m, **settings, mask_dilation=0.2) for m in (0, 1))
    assert (free != originals).all()
    assert (masked[:, 0, 3, 3] > 0).all()
    moved = (masked != originals).any(dim=0)[0]
    assert moved.nonzero().tolist() == [[y, x] for y in (2, 3, 4) for x in (2, 3, 4)]


def test_a_trained_flow_is_a_denoiser_that_restores_its_images(tmp_path):
    image = np.tile(np.uint8([40, 220]).repeat(8), (1, 1, 16, 1))
    settings = Diffusion(width=4, steps=150, learning_rate=0.02).generator
    generator = fit_generator(samples_table([0], "train"), image, {}, settings, 0, CPU)
    generator.save(file := tmp_path / "diffusion.safetensors")
    clean = torch.from_numpy(image) / 127.5 - 1
    restored = drawn(-clean, denoiser=trained_denoiser(file, CPU), start=0.7, distance_weight=0)
    assert (restored - clean).abs().mean() < 0.1


def pipeline(folder, outputs=1, scheduler=None, **network):
    import diffusers

    torch.manual_seed(0)
    blocks = {"down_block_types": ["DownBlock2D"], "up_block_types": ["UpBlock2D"]}
    unet = diffusers.UNet2DModel(
        16, 1, outputs, block_out_channels=[8], norm_num_groups=2, **blocks, **network
    )
    schedule = diffusers.DDPMScheduler(100, clip_sample=False, **scheduler or {})
    diffusers.DDPMPipeline(unet, schedule).save_pretrained(folder / "pipeline")
    write_text(fetch_hub_model(str(folder / "pipeline")), note := folder / "pipeline.txt")
    return note, unet, schedule


@pytest.mark.parametrize(
    ("outputs", "scheduler"),
    [
        (1, {}),
        (1, {"prediction_type": "v_prediction"}),
        (1, {"prediction_type": "sample", "beta_schedule": "squaredcos_cap_v2"}),
        (2, {"variance_type": "learned_range"}),
    ],
)
@torch.no_grad()
def test_unguided_sampling_equals_that_of_diffusers(tmp_path, outputs, scheduler):
    note, unet, schedule = pipeline(tmp_path, outputs, scheduler)
    originals, denoiser = torch.zeros(2, 1, 16, 16), pretrained_denoiser(note, (1, 16, 16), CPU)
    ours = drawn(originals, denoiser=denoiser, steps=12, start=0.5, distance_weight=0)
    schedule.set_timesteps(timesteps=[45, 36, 27, 18, 9, 0])
    torch.manual_seed(0)
    state = schedule.add_noise(originals, torch.randn_like(originals), torch.tensor(45))
    for step in schedule.timesteps:
        done = schedule.step(unet(state, step).sample, step, state)
        state = done.prev_sample
    torch.testing.assert_close(ours, done.pred_original_sample, atol=1e-3, rtol=1e-3)


def test_a_pipeline_that_does_not_fit_is_refused(tmp_path):
    with pytest.raises(AuditError, match=r"16 px with 1 channel.*have 32 px"):
        pretrained_denoiser(pipeline(tmp_path)[0], (1, 32, 32), CPU)
    with pytest.raises(AuditError, match="not an unconditional"):
        pretrained_denoiser(pipeline(tmp_path, num_class_embeds=2)[0], (1, 16, 16), CPU)


def test_a_published_pipeline_from_the_hub_removes_noise(tmp_path):
    write_text(fetch_hub_model("google/ddpm-cifar10-32"), note := tmp_path / "ddpm.txt")
    ramp = torch.linspace(-0.5, 0.5, 32).expand(1, 3, 32, 32)
    restored = drawn(ramp, denoiser=pretrained_denoiser(note, ramp.shape, CPU), start=0.1)
    assert (restored - ramp).abs().mean() < 0.05  # The noise was 0.2.
