"""A model of volumes gets the true values in its own orientation, and every audit."""

import re

import nibabel
import numpy as np
import pandas as pd
import pytest
import torch
from volumes import LESION, SPACING, Network, save_all, save_nifti, save_series, scans
from worlds import PLAIN

from shortcut_audit.api import AuditError, audit, repair
from shortcut_audit.data.images.picture import UnreadableError
from shortcut_audit.data.images.volumes import read_volume
from shortcut_audit.edits.perturbations import Perturbation

QUICK = PLAIN | {"discovery": False, "threshold": 0.5}


def verdict(result, check):
    return result.findings.query("check == @check")["verdict"].item()


def scores(model, values):
    with torch.no_grad():
        return model(torch.tensor(values).float()[:, None]).sigmoid()[:, 0].numpy()


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    values, labels, _ = scans(60)
    return values, save_all(values, tmp_path_factory.mktemp("clean")), labels


@pytest.mark.long
def test_a_volume_has_one_score_in_every_orientation_and_as_a_shuffled_series(tmp_path, clean):
    values, paths, labels = clean
    turned = [
        save_nifti(own, tmp_path / f"{n}.nii", ["LPS", "SAL", "PIR"][n % 3])
        for n, own in enumerate(values)
    ]
    series = [save_series(own, tmp_path / str(n), n) for n, own in enumerate(values)]
    for files in (paths, turned, series):
        result = audit(Network(), files, labels, orientation="ras", **QUICK)
        assert result.tables["cases"]["score"].tolist() == pytest.approx(scores(Network(), values))
        assert "orientation" not in set(result.findings["check"])
    assert verdict(audit(Network(), turned, labels, **QUICK), "orientation") == "inconclusive"


def test_the_transform_gets_true_values_and_their_spacing_along_the_models_axes(tmp_path, clean):
    values, paths, labels = clean
    seen = []

    def transform(volume, spacing):
        seen.append((volume.clone(), spacing))
        return volume[0].permute(2, 1, 0).flip(0, 1)

    result = audit(Network(), paths, labels, transform=transform, orientation="SPL", **QUICK)
    assert result.tables["cases"]["score"].tolist() == pytest.approx(scores(Network(), values))
    assert seen[0][1] == SPACING[::-1]
    assert (seen[0][0].min(), seen[0][0].max()) == (-1024, 3000)


def test_an_array_of_volumes_keeps_its_axes(clean):
    values, _, labels = clean
    result = audit(Network(), values[:, None].astype(np.float32), labels, **QUICK)
    assert result.tables["cases"]["score"].tolist() == pytest.approx(scores(Network(), values))


def test_a_series_with_a_missing_slice_is_named(tmp_path, clean):
    values, paths, labels = clean
    series = save_series(values[0], tmp_path / "broken")
    name = np.random.default_rng(0).permutation(16)[7]
    (tmp_path / "broken" / f"IM{name:03d}").unlink()
    with pytest.raises(
        AuditError, match=r"broken.*a missing slice: IM\d+ and IM\d+ lie 6 mm apart"
    ):
        audit(Network(), [series, *paths[1:]], labels, **QUICK)


def test_what_is_no_single_volume_is_refused_with_its_cause(tmp_path, clean):
    values, paths, _ = clean
    save_series(values[0], tmp_path / "two"), save_series(values[1], tmp_path / "other")
    (tmp_path / "other/IM000").rename(tmp_path / "two/more")
    save_series(values[0], tmp_path / "twice")
    (tmp_path / "twice/copy").write_bytes((tmp_path / "twice/IM003").read_bytes())
    save_nifti(np.stack([values[0]] * 2, axis=3), tmp_path / "time.nii")
    with open(paths[0], "rb") as file:  # noqa: PTH123
        (tmp_path / "cut.nii.gz").write_bytes(file.read(2000))
    causes = {"two": "2 DICOM series", "twice": "lie in one place", "time.nii": "4 axes"}
    for name, cause in (causes | {"cut.nii.gz": "damaged", "": "without a series"}).items():
        with pytest.raises(UnreadableError, match=cause):
            read_volume(tmp_path / name)


@pytest.mark.long
def test_a_marker_is_seen_by_a_model_behind_a_crop_and_by_none_that_ignores_it(tmp_path):
    values, labels, _ = scans(120)
    paths = save_all(np.pad(values, [(0, 0), (8, 8), (9, 9), (0, 0)]), tmp_path)
    options = QUICK | {"markers": ["corner"], "edited_images": 120}

    def found(model):
        cropped = audit(model, paths, labels, transform=lambda own: own[:, 8:-8, 9:-9], **options)
        return verdict(cropped, "marker")

    assert (found(Network(corner=2)), found(Network())) == ("fail", "pass")


@pytest.mark.long
def test_thicker_slices_are_judged_as_far_as_the_files_have_them(tmp_path):
    values, labels, _ = scans(120)
    options = QUICK | {"edited_images": 120}
    options["perturbations"] = {k: [] for k in PLAIN["perturbations"] if k != "thickness"}
    alike = audit(Network(), save_all(values, tmp_path / "alike"), labels, **options)
    assert "perturbation" not in set(alike.findings["check"])
    assert alike.unexamined["what"].str.contains("breaks with slices that are 2 times").any()
    paths = [
        save_nifti(own, tmp_path / f"{n}.nii", spacing=(1, 1, 6 if n % 10 < 2 else 2))
        for n, own in enumerate(values)
    ]
    varied = audit(Network(), paths, labels, **options)
    assert verdict(varied, "perturbation") == "fail"
    assert set(varied.tables["cases"]["volume-thickness"]) == {"2 mm", "6 mm"}


def test_thickening_averages_within_a_volume_alone():
    batch, rows = torch.tensor([0, 0, 1, 0, 1.0]).view(-1, 1, 1, 1), np.array([4, 4, 4, 4, 7])
    thick = Perturbation("thickness", 2, 0)(batch, rows).flatten()
    assert thick.tolist() == pytest.approx([0, 1 / 4, 1 / 2, 1 / 3, 1], abs=0.002)


@pytest.mark.long
def test_the_pages_show_the_slice_with_the_lesion(tmp_path, clean):
    _, paths, labels = clean
    result = audit(Network(), paths, labels, **QUICK | {"heat_maps": 250})
    result.save(tmp_path / "report.html"), result.save_cases(tmp_path / "cases.html")
    shown = re.findall(r"Slice (\d+) of 16 matters most", (tmp_path / "cases.html").read_text())
    assert shown == ["12"] * 10


@pytest.mark.long
def test_a_scanner_that_the_model_follows_is_found_without_a_column_and_repaired(tmp_path):
    values, labels, is_noisy = scans(640, (0.2, 0.8))
    paths, model = save_all(values, tmp_path), Network(noise=4)
    masks = np.zeros_like(values[0])
    masks[LESION] = 1
    masks = [save_nifti(masks, tmp_path / "mask.nii")] * len(paths)
    options = QUICK | {"discovery": True, "masks": masks}
    result = audit(model, paths, labels, **options)
    assert [verdict(result, own) for own in ("acquisition", "background")] == ["fail", "fail"]
    members = result.tables["members"].query("candidate == 'hidden-1'")["member"]
    assert (members.to_numpy() == is_noisy).mean() > 0.95
    assert audit(Network(), paths, labels, **options).verdict != "fail"

    fixed = repair(model, paths, labels, **QUICK)
    flagged = pd.Series(scores(fixed.model, values) >= fixed.threshold).groupby([labels, is_noisy])
    assert fixed.recommended
    assert flagged.mean().unstack().diff(axis=1)[True].abs().max() < 0.15


def test_the_8_bit_files_among_real_volumes_are_a_fact(real_data):
    paths = sorted((real_data / "hippocampus/images").glob("*.nii.gz"))

    def model(batch):
        return batch.flatten(1).std(dim=1) / batch.flatten(1).mean(dim=1) * 10 - 3

    cases = audit(model, paths, np.arange(260) % 2, **QUICK).tables["cases"]
    assert cases["file-depth"].value_counts().to_dict() == {"float32": 205, "uint8": 55}


def test_a_volume_without_an_orientation_and_a_missing_series_are_named(tmp_path):
    values, labels, _ = scans(20)
    paths = save_all(values, tmp_path)
    nibabel.Nifti1Image(values[1], None).to_filename(paths[1])
    with pytest.raises(AuditError, match=r"(?s)2 of the 20.*(states no orientation|missing)"):
        audit(Network(), [str(tmp_path / "absent"), *paths[1:]], labels, progress=False)
