import numpy as np
import pytest
from helpers import banded_images, samples_table

from shortcut_audit.audits.review.config import CounterfactualSpec
from shortcut_audit.audits.review.counterfactuals import counterfactual_pairs, usable_pairs
from shortcut_audit.audits.review.steps.networks import Verifier, redraw
from shortcut_audit.audits.review.steps.tables import check_counterfactuals
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.domains import fold_view
from shortcut_audit.generators.config import Local
from shortcut_audit.models.config import ModelConfig


def test_folds_test_each_image_once_and_never_beside_its_group():
    samples = samples_table([0, 1] * 100, groups=np.arange(200) // 4)
    views = [fold_view(samples, fold) for fold in (0, 1)]
    assert (sum(view["split"] == "test" for view in views) == 1).all()
    assert all(view.groupby("group_id")["split"].nunique().max() == 1 for view in views)


@pytest.mark.long
@pytest.mark.parametrize(("steps", "trusted"), [(1, set()), (150, {("A", "B")})])
def test_a_redrawn_site_keeps_the_label_that_goes_with_it_and_an_idle_generator_fails(
    tmp_path, steps, trusted
):
    samples, _, images = banded_images()
    # Four in five at site B are sick, and one in five at site A. The disease is a bright spot.
    labels = ((np.arange(400) // 4 % 5 == 0) != (samples["site"] == "B")).astype(int)
    samples = samples.assign(label=labels.astype("Int64"), class_name="class" + labels.astype(str))
    samples["split"] = np.where(
        samples.index < 220, "train", np.where(samples.index < 240, "val", "test")
    )
    images[labels == 1, :, 6:12, 8:14] += 110
    judge = ModelConfig(width=4, training={"epochs": 12, "learning_rate": 0.02, "keep": "last"})
    generator, folder = Local(name="local", width=8, steps=steps), tmp_path / "site/fold-0"
    generator = generator.model_copy(update={"learning_rate": 0.02 if trusted else 1e-6})
    site = CounterfactualSpec(attribute="site")
    verifier, cohort = Verifier(judge, images), Cohort(samples, images)
    redraw(site, 0, generator, verifier, verifier, 0, "cpu", cohort, folder)
    checks = check_counterfactuals([site], 0, cohort, [folder])
    assert set(usable_pairs(checks, "site")) == trusted
    change = np.load(folder / "as-1.npy").astype(int) - np.load(folder / "as-0.npy")
    assert change[..., :4].mean() == pytest.approx(100 * bool(trusted), abs=15)
    assert abs(change[..., 6:12, 8:14].mean()) < 15  # Unbalanced, the sites differ by 66 there.


@pytest.mark.long
@pytest.mark.parametrize(("attribute", "rejected"), [("framing", True), ("tone", False)])
def test_an_edit_that_would_have_to_move_the_anatomy_is_rejected(tmp_path, attribute, rejected):
    """A child's chest fills less of the film than an adult's, which no edit of tone can mend."""
    samples = samples_table([0, 1] * 200, ["train", "train", "test", "test"] * 100)
    samples[attribute] = levels = np.repeat(["A", "B"], 200)
    samples.loc[samples.index % 20 < 2, "split"] = "val"
    random, across = np.random.default_rng(0), np.linspace(-1, 1, 32)
    images = np.empty((400, 1, 32, 32), np.uint8)
    for image, level in zip(images, levels, strict=True):
        scale = 1.6 if (attribute, level) == ("framing", "A") else 1
        down, right = scale * across[:, None], scale * across
        ribs = np.sin(random.uniform(9, 12) * (down + 0.3 * right**2) + random.uniform(0, 6))
        body = (130 + 40 * ribs) * (np.maximum(abs(down), abs(right)) <= 1)
        image[0] = (
            body + 30 * ((attribute, level) == ("tone", "B")) + random.uniform(0, 6, (32, 32))
        )
    judge, folder = ModelConfig(width=2, training={"epochs": 1}), tmp_path / attribute / "fold-0"
    generator = Local(name="local", width=8, steps=150, learning_rate=0.02)
    both = CounterfactualSpec(attribute=attribute)
    verifier, cohort = Verifier(judge, images), Cohort(samples, images)
    redraw(both, 0, generator, verifier, verifier, 0, "cpu", cohort, folder)
    checks = check_counterfactuals([both], 0, cohort, [folder])
    smeared = checks.query("metric == 'smeared'").iloc[0]
    assert smeared["verdict"] == ("fail" if rejected else "pass")
    assert ("does not look real" in str(smeared["doubt"])) == rejected


@pytest.mark.parametrize("every_pair", [False, True])
def test_a_shift_is_redrawn_in_its_own_direction(every_pair):
    shift = {"attribute": "site", "source": "c", "target": "A"}
    spec = CounterfactualSpec(attribute="site", shifts=[shift], every_pair=every_pair)
    others = {("A", "B"): ["A", "B"], ("B", "C"): ["B", "C"]} if every_pair else {}
    assert counterfactual_pairs("ABC", spec) == {("C", "A"): ["C"]} | others
