import os

import numpy as np
import pandas as pd
import pytest
import tifffile
from helpers import dicom, encoded, picture, values, write_pictures
from PIL import Image

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.tables import write_table
from shortcut_audit.data.config.dataset import Pixels, Source
from shortcut_audit.data.description import losses_by_level
from shortcut_audit.data.doubts import uneven_losses
from shortcut_audit.data.images.depth import scale_warning
from shortcut_audit.data.images.files import build_array, without_files
from shortcut_audit.pipeline.planning.inputs import DatasetWatch

PATHS = [f"{n}.bmp" for n in range(40)]
FAULTS = {
    "truncated or damaged image": encoded(picture(size=200), "JPEG")[:-900],
    "empty file": b"",
    "constant image": encoded(Image.new("RGB", (40, 40), "red")),
    "not an image": b"<html>Not found</html>",
}


@pytest.fixture
def build(tmp_path):
    write_pictures(tmp_path, PATHS)

    def build(paths=PATHS, workers=1, **settings):
        pixels = Pixels(image_size=32, **settings)
        files = build_array(paths, Source(root=tmp_path), pixels, tmp_path / "out/a.npy", workers)
        return files, np.load(tmp_path / "out/a.npy")

    return build


def test_bad_files_are_listed_and_the_others_keep_their_order(build, tmp_path):
    for path, content in zip(PATHS[7:], FAULTS.values(), strict=False):
        (tmp_path / path).write_bytes(content)
    (tmp_path / PATHS[11]).unlink()
    with pytest.raises(AuditError, match=r"(?s)5 of 40.*empty file.*max_unreadable"):
        build()
    files, images = build(workers=2, max_unreadable=0.2)
    assert values(files["reason"])[6:13] == [None, *FAULTS, "file is missing", None]
    np.testing.assert_array_equal(images[:, 0], [picture(n) for n in (*range(7), *range(12, 40))])


def test_finished_shards_are_not_decoded_again(build, tmp_path):
    with pytest.raises(AuditError):
        build([*PATHS, "late.bmp"], max_unreadable=0)
    picture(40).save(tmp_path / "late.bmp")
    # Changed behind the same size and time: only decoding it again would show that.
    before = (tmp_path / PATHS[0]).stat()
    picture(98).save(tmp_path / PATHS[0])
    os.utime(tmp_path / PATHS[0], ns=(before.st_atime_ns, before.st_mtime_ns))
    picture(99).save(tmp_path / PATHS[20])
    _, images = build([*PATHS, "late.bmp"], workers=2)
    np.testing.assert_array_equal(images[[0, 20, 40], 0], [picture(n) for n in (0, 99, 40)])
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["a.npy"]


def test_one_colour_image_makes_the_array_colour(build, tmp_path):
    Image.merge("RGB", [picture(n) for n in range(3)]).save(tmp_path / PATHS[-1])
    _, images = build()
    np.testing.assert_array_equal(images[0], [picture(0)] * 3)
    np.testing.assert_array_equal(images[-1], [picture(n) for n in range(3)])


def test_a_dark_image_among_twelve_bit_ones_stays_dark(build, tmp_path):
    for name, top in (("bright.png", 4095), ("dark.png", 1000)):
        Image.fromarray(np.linspace(0, top, 1024, dtype="u2").reshape(32, 32)).save(tmp_path / name)
    _, images = build(["bright.png", "dark.png"])
    assert images.max(axis=(1, 2, 3)).tolist() == [255, round(1000 / 4095 * 255)]


def test_one_vendors_share_does_not_vanish_quietly():
    rows = pd.DataFrame({"class_name": ["a", "b"] * 50, "scanner": ["X"] * 97 + ["Y"] * 3})
    files = pd.DataFrame({"reason": ["lost"] + [None] * 96 + ["lost"] * 3})
    warning = uneven_losses(losses_by_level(rows.assign(reason=None), files)).reason
    assert "they are 3 of 3 with scanner “Y”." in warning


def test_a_hot_pixel_darkens_no_other_image_and_is_warned_of(build, tmp_path):
    for n in range(20):
        ramp = np.linspace(0, 4095 + (n == 0), 1024, dtype="u2").reshape(32, 32)
        Image.fromarray(ramp).save(tmp_path / f"{n}.png")
    files, images = build([f"{n}.png" for n in range(20)])
    assert (images[1:].max(axis=(1, 2, 3)) == 255).all()
    assert "19 as 12-bit, 1 as 14-bit" in scale_warning(files)


TISSUE = [np.asarray(picture(n)).clip(4, 250) for n in range(12)]


def scanned(values, outside):
    """In Hounsfield units, with a maker's own value outside the field of view."""
    return np.where(np.arange(32) < 4, outside, values.astype("i2") * 6 - 1000).astype("i2")


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (lambda v: scanned(v, -1024), lambda v: scanned(v, -2048)),
        (lambda v: scanned(v, -1024), lambda v: scanned(v, -3024).astype("f4")),
        (lambda v: np.float32(v / 255), np.float32),
        (lambda v: np.float32(v / 255), lambda v: np.float32(v) * 16.06),
        (lambda v: v.astype("u2") * 4, lambda v: v.astype("u2") * 16),
        (
            lambda v: np.float32(v / 80),
            lambda v: np.float32(np.pad(v[:, 1:], [(0, 0), (1, 0)]) / 80),
        ),
    ],
)
def test_two_sources_show_equal_tissue_in_equal_grey(build, tmp_path, one, other):
    for number, write in enumerate([one] * 12 + [other] * 12):
        tifffile.imwrite(tmp_path / f"{number}.tif", write(TISSUE[number % 12]))
    images = build([f"{number}.tif" for number in range(24)])[1].astype(int)
    assert np.abs(images[:12] - images[12:])[..., 4:].max() <= 1
    assert np.ptp(images[..., 4:]) > 230


@pytest.mark.parametrize("kind", ["float", "dicom"])
def test_an_image_with_less_contrast_keeps_it(build, tmp_path, kind):
    for number, signed in enumerate(own.astype("i2") - 128 for own in [*TISSUE, TISSUE[0] // 2]):
        if kind == "dicom":
            (tmp_path / f"{number}.x").write_bytes(dicom(signed))
        else:
            tifffile.imwrite(tmp_path / f"{number}.x", np.float32(signed / 128))
    images = build([f"{number}.x" for number in range(13)])[1].astype(int)
    assert np.ptp(images[12]) == pytest.approx(np.ptp(images[0]) / 2, abs=2)


def test_a_volume_is_named(build, tmp_path):
    (tmp_path / "scan.nii.gz").write_bytes(b"\x1f\x8b")
    with pytest.raises(AuditError, match="a NIfTI volume, which is no 2D image"):
        build(["scan.nii.gz"])


def tissue(top, low=0, kind="u2", pixel=None):
    """A ramp whose first pixel has the value 500."""
    ramp = np.linspace(low, top, 1024).reshape(32, 32)
    ramp[0, 0], ramp[-1, 0] = 500, pixel or top
    return ramp.astype(kind)


@pytest.mark.parametrize(
    "files",
    [
        [dicom(tissue(1000))] * 6 + [dicom(tissue(1100))] * 6,
        [dicom(tissue(top), RescaleSlope=0.0001, RescaleIntercept=0) for top in (900, 1100)],
        [dicom(tissue(1500, -1000, "i2"))] * 11 + [dicom(tissue(1500, -1000, "i2", pixel=2000))],
    ],
    ids=["around a quarter", "small units", "signed"],
)
def test_dicom_files_without_a_window_share_a_scale(build, tmp_path, files):
    for number, content in enumerate(files):
        (tmp_path / f"{number}.dcm").write_bytes(content)
    (grey,) = set(build([f"{number}.dcm" for number in range(len(files))])[1][:, 0, 0, 0])
    assert grey > 30


def test_a_hot_pixel_in_one_ct_darkens_no_other(build, tmp_path):
    for number in range(12):
        values = tissue(1500, -1000, "i2", pixel=1500 if number else 32767)
        tifffile.imwrite(tmp_path / f"{number}.tif", values)
    assert (build([f"{number}.tif" for number in range(12)])[1].max(axis=(1, 2, 3)) == 255).all()


def ramps(tops, low=0, kind="u2"):
    return [np.linspace(low, top, 1024).reshape(32, 32).astype(kind) for top in tops]


def dicoms(arrays, **tags):
    return [dicom(values, **tags) for values in arrays]


@pytest.fixture
def warning_for(build, tmp_path):
    def warning_for(images, **settings):
        paths = [f"{number}.x" for number in range(len(images))]
        for path, image in zip(paths, images, strict=True):
            if isinstance(image, bytes):
                (tmp_path / path).write_bytes(image)
            else:
                tifffile.imwrite(tmp_path / path, image)
        return scale_warning(build(paths, **settings)[0])

    return warning_for


CT = ramps(np.linspace(900, 2000, 20), -1024, "i2")
BYTES, TWELVE_BITS = ramps([255] * 20, kind="u1"), ramps(np.linspace(3500, 4095, 20))
UNEQUAL_SOURCES = {
    "CT, and int16 up to 255": (CT + ramps([255] * 20, kind="i2"), "never in 20"),
    "CT, and a few such": (CT * 5 + ramps([255] * 5, kind="i2"), "never in 5"),
    "CT, with and without offset": (CT + ramps([3000] * 20, kind="i2"), "never in 20"),
    "CT, and MRI that rings": (CT + ramps([255] * 20, -9, "i2"), "leaves 20"),
    "CT, and 8-bit files": (CT + BYTES, "20 from -1024 to 2000, 20 as 8-bit"),
    "CT, and floats": (CT + ramps([1] * 20, kind="f4"), "20 from 0 to 1"),
    "DICOM without a window": (dicoms(CT + ramps([255] * 20, kind="i2")), "never in 20"),
    "DICOM with and without one": (
        dicoms(CT) + dicoms(CT, WindowCenter=40, WindowWidth=400),
        "20 as 8-bit",
    ),
    "two depths": (TWELVE_BITS + ramps([1023] * 20), "20 as 10-bit, 20 as 12-bit"),
    "a dark source": (TWELVE_BITS + ramps([600] * 20), "leaves 20"),
    "an unclear depth beside 8 bits": (ramps([5000] * 20) + BYTES, "20 as 14-bit"),
    "nearly all dark": (ramps([3000] * 17 + [4200] * 3), "leaves 17"),
}
SOUND_COLLECTIONS = {
    "8 bits": BYTES,
    "CT": CT,
    "CT as DICOM": dicoms(CT),
    "12 bits": TWELVE_BITS,
    "12 bits beside their 8-bit twins": TWELVE_BITS + BYTES,
    "12 bits with any exposure": ramps(np.linspace(200, 4095, 150)),
    "12 bits with a tail of dark images": ramps([*range(850, 2000, 20), *range(2000, 4095, 50)]),
    "one hot pixel in many images": TWELVE_BITS * 6 + ramps([4096]),
    "floats": ramps(np.linspace(0.4, 1, 20), kind="f4"),
    "standardised floats": ramps(np.linspace(2, 6, 20), -2, "f4"),
    "standardised floats, mostly background": ramps([3, 6] * 10, -0.8, "f4"),
    "DICOM files that state two depths": dicoms(TWELVE_BITS + BYTES),
}


@pytest.mark.long
@pytest.mark.parametrize("name", UNEQUAL_SOURCES)
def test_a_guess_that_may_set_sources_apart_is_named(warning_for, name):
    images, evidence = UNEQUAL_SOURCES[name]
    assert evidence in warning_for(images)


@pytest.mark.long
@pytest.mark.parametrize("name", SOUND_COLLECTIONS)
def test_a_sound_collection_gets_no_warning(warning_for, name):
    assert warning_for(SOUND_COLLECTIONS[name]) is None


@pytest.mark.parametrize("name", ["two depths", "a dark source", "an unclear depth beside 8 bits"])
def test_a_stated_depth_is_no_guess(warning_for, name):
    assert warning_for(UNEQUAL_SOURCES[name][0], bit_depth=14) is None


def test_a_stated_depth_holds_for_dicom_files_but_says_nothing_of_ct(warning_for):
    dark_source = dicoms(UNEQUAL_SOURCES["a dark source"][0], BitsStored=16, HighBit=15)
    assert "leaves 20" in warning_for(dark_source)
    assert warning_for(dark_source, bit_depth=12) is None
    assert "never in 20" in warning_for(CT + ramps([255] * 20, kind="i2"), bit_depth=12)


@pytest.mark.parametrize(
    ("path", "content"),
    [*(("bad.png", content) for content in FAULTS.values()), ("bad.nii", b"0"), ("bad.png", None)],
    ids=[*FAULTS, "volume", "missing"],
)
def test_an_unusable_file_counts_as_changed_only_once_it_changes(build, tmp_path, path, content):
    if content is not None:
        (tmp_path / path).write_bytes(content)
    write_table(build([*PATHS, path])[0], tmp_path / "out/files.parquet")
    if content is not None:
        os.utime(tmp_path / path, (0, 0))
    assert not DatasetWatch(tmp_path, tmp_path / "out").revision
    picture().save(tmp_path / path, "PNG")
    assert DatasetWatch(tmp_path, tmp_path / "out").revision


def test_images_that_a_study_does_without_never_count_as_changed(tmp_path):
    write_pictures(tmp_path, PATHS[:2])
    write_table(without_files(PATHS), tmp_path / "out/files.parquet")
    assert not DatasetWatch(tmp_path, tmp_path / "out").revision
