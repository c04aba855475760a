import numpy as np
import pytest
import torch
from helpers import samples_table
from torch.nn.functional import interpolate
from worlds import world

from shortcut_audit.audits.shortcut.energy import energy, energy_scores, heat_maps, image_energies
from shortcut_audit.audits.shortcut.mapping import mapped_evidence
from shortcut_audit.core.bootstrap import Bootstrap
from shortcut_audit.data.conditions import Condition
from shortcut_audit.edits.config import Marker
from shortcut_audit.models.config import Network
from shortcut_audit.models.heat_maps import grad_cam
from shortcut_audit.models.torch_classifier import new_classifier

QUADRANT = np.pad(np.ones((4, 4), np.float32), (0, 4))


def test_maps_are_scaled_and_enlarged_as_torch_would():
    maps = np.random.default_rng(0).random((1, 4, 4), np.float32) + 3
    scaled = torch.tensor((maps - maps.min()) / np.ptp(maps))[None]
    expected = interpolate(scaled, 30, mode="bilinear")[0]
    np.testing.assert_allclose(heat_maps(maps, 30), expected, atol=1e-5)


def test_energy_is_the_mean_inside_over_the_mean_of_all():
    masks = np.array([QUADRANT, QUADRANT[::-1], np.ones((8, 8)), np.zeros((8, 8))], bool)
    np.testing.assert_allclose(energy(np.array([QUADRANT] * 4), masks), [4, 0, 1, np.nan])


def test_empty_maps_are_left_out_and_anatomy_is_that_of_the_marked_class():
    test = samples_table([0, 0, 1, 1, 1])
    marked = np.array([QUADRANT, 0 * QUADRANT, QUADRANT, QUADRANT[::-1], QUADRANT])
    anatomy = np.array([QUADRANT] * 4 + [0 * QUADRANT], np.uint8) * 255
    energies = image_energies(0 * marked, marked, np.array([QUADRANT > 0] * 5), anatomy)
    scores = energy_scores(
        test, energies.assign(sample_id=test["sample_id"]), 1, Bootstrap(range(5), 0)
    )
    rows = {metric: score.row(metric) for metric, score in scores.items()}
    assert (rows["marker_energy"]["value"], rows["marker_energy"]["n"]) == (3, 4)
    assert (rows["anatomy_energy"]["value"], rows["anatomy_energy"]["n"]) == (2, 2)
    assert rows["empty_maps"]["value"] == pytest.approx(0.2)
    assert "value" not in rows["marker_energy_control"]
    assert rows["marker_energy_control"]["reason"] == "a trained model has only empty maps"


@pytest.mark.parametrize("stop_early", [True, False])
def test_mapping_stops_once_the_energy_is_known(stop_early):
    known, marker = world(1200), Marker(size=0.2)
    samples, images = samples_table(known.labels), known.images[:, None]
    classifier = new_classifier(Network(width=4), "ab", images.shape, 0)
    cams, energies = mapped_evidence(
        classifier, samples, images, images[:0], [marker], 1, stop_early
    )
    is_mapped = samples["sample_id"].isin(energies["sample_id"]).to_numpy()
    assert is_mapped.sum() == (500 if stop_early else 1200)
    assert (np.isfinite(cams["clean"]).all(axis=(1, 2)) == is_mapped).all()
    whole = grad_cam(classifier, Condition(images, np.arange(1200)), 1)
    np.testing.assert_allclose(cams["clean"][is_mapped], whole[is_mapped], atol=1e-7)
    scores = energy_scores(samples, energies, 1, Bootstrap(samples["group_id"], 0))
    row = scores["marker_energy"].row("marker_energy")
    assert row["high"] - row["low"] < 0.2 * max(row["value"], 1)
