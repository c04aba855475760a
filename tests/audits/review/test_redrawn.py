import numpy as np
import pytest
from helpers import banded_images, samples_table

from shortcut_audit.api import read_table
from shortcut_audit.audits.review.redrawn import usable_pairs
from shortcut_audit.core.tables import write_table
from shortcut_audit.data.folds import fold_view
from shortcut_audit.steps import check_redrawn, redraw
from shortcut_audit.study.generators import Local
from shortcut_audit.study.models import Recipe


def test_folds_test_each_image_once_and_never_beside_its_group():
    samples = samples_table([0, 1] * 100, groups=np.arange(200) // 4)
    views = [fold_view(samples, fold) for fold in (0, 1)]
    assert (sum(view["split"] == "test" for view in views) == 1).all()
    assert all(view.groupby("group_id")["split"].nunique().max() == 1 for view in views)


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
    write_table(samples, table := tmp_path / "samples.parquet")
    np.save(array := tmp_path / "images.npy", images)
    judge = Recipe(width=4, training={"epochs": 12, "learning_rate": 0.02, "keep": "last"})
    generator, folder = Local(name="local", width=8, steps=steps), tmp_path / "site/fold-0"
    generator = generator.model_copy(update={"learning_rate": 0.02 if trusted else 1e-6})
    redraw.main(
        "site", 0, [], generator, judge, judge, 0, "cpu", table, array, array, array, folder
    )
    check_redrawn.main([], 0, table, checks := tmp_path / "checks.parquet", [folder])
    assert set(usable_pairs(read_table(checks), "site")) == trusted
    change = np.load(folder / "as-1.npy").astype(int) - np.load(folder / "as-0.npy")
    assert change[..., :4].mean() == pytest.approx(100 * bool(trusted), abs=15)
    assert abs(change[..., 6:12, 8:14].mean()) < 15  # Unbalanced, the sites differ by 66 there.
