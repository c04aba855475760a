import gzip
import re

import numpy as np
import pytest
from helpers import HOME, picture, rows_of, values
from PIL import Image
from publishers import PUBLISHED

from shortcut_audit.api import load_study
from shortcut_audit.cli.drafting.datasets import find_dataset
from shortcut_audit.cli.drafting.inputs import Inputs
from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.images.files import build_array

DIGITS = np.array([np.asarray(picture(seed, 28)) for seed in range(3)])


def idx(array):
    sizes = b"".join(size.to_bytes(4, "big") for size in array.shape)
    return gzip.compress(bytes([0, 0, 8, array.ndim]) + sizes + array.tobytes())


def write_morphomnist(root, prefix="t10k"):
    (root / f"{prefix}-images-idx3-ubyte.gz").write_bytes(idx(DIGITS))
    (root / f"{prefix}-labels-idx1-ubyte.gz").write_bytes(idx(np.uint8([7, 2, 1])))
    (root / f"{prefix}-morpho.csv").write_text("index,thickness,intensity\n2,3.5,200\n0,1.25,90\n")


def decoded(name, root, paths):
    dataset = load_study(HOME / f"config/studies/{name}.yaml", data_root=root).dataset
    build_array(list(paths), dataset.source, dataset.pixels, root / "a.npy")
    return np.load(root / "a.npy")


def test_morphomnist_is_matched_by_index_and_padded_without_resampling(tmp_path):
    write_morphomnist(tmp_path)
    rows = rows_of(format="morphomnist", root=tmp_path)
    assert rows[["class_name", "thickness"]].to_numpy().tolist() == [["1", "3.5"], ["7", "1.25"]]
    expected = np.pad(DIGITS[[2, 0]], [(0, 0), (2, 2), (2, 2)])
    np.testing.assert_array_equal(decoded("morphomnist", tmp_path, rows["path"])[:, 0], expected)
    assert find_dataset(Inputs(tmp_path), [])["format"] == "morphomnist"


def test_morphomnist_keeps_the_published_split_only_if_it_has_both_parts(tmp_path):
    write_morphomnist(tmp_path)
    assert set(rows_of(format="morphomnist", root=tmp_path)["split"]) == {"train val test"}
    write_morphomnist(tmp_path, "train")
    splits = rows_of(format="morphomnist", root=tmp_path)["split"]
    assert values(splits) == ["train val", "train val", "test", "test"]


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("t10k-images-idx3-ubyte.gz", idx(DIGITS)[:-20], "is damaged"),
        ("t10k-images-idx3-ubyte.gz", gzip.decompress(idx(DIGITS))[:-20], "cut short"),
        ("t10k-labels-idx1-ubyte.gz", idx(np.uint8([7, 2])), "differ in length"),
        ("t10k-morpho.csv", b"index,thickness,intensity\n3,1,1\n", "not the number of an image"),
    ],
    ids=range(4),
)
def test_a_damaged_morphomnist_is_refused(tmp_path, file, content, message):
    write_morphomnist(tmp_path)
    (tmp_path / file).write_bytes(content)
    with pytest.raises(AuditError, match=message):
        rows_of(format="morphomnist", root=tmp_path)


def test_celeba_is_cropped_to_its_central_150_pixels(tmp_path):
    pixels = np.full((218, 178), 255, np.uint8)
    pixels[34:184, 14:164] = np.asarray(picture(0, 150)) // 3
    Image.fromarray(pixels).save(tmp_path / "face.png")
    expected = Image.fromarray(pixels[34:184, 14:164]).resize((64, 64), Image.Resampling.BILINEAR)
    np.testing.assert_array_equal(decoded("celeba", tmp_path, ["face.png"])[0, 0], expected)


def test_celeba_from_kaggle_reads_as_the_original_does(tmp_path):
    original = rows_of(format="celeba", root=PUBLISHED["celeba"].write(tmp_path))
    assert values(original["split"]) == ["train", "val", "test"]
    for path, header in [
        ("Anno/list_attr_celeba.txt", "image_id "),
        ("Eval/list_eval_partition.txt", "image_id partition\n"),
    ]:
        text = header + (tmp_path / path).read_text().removeprefix("3\n")
        cells = "\n".join(",".join(line.split()) for line in text.splitlines())
        (tmp_path / path).unlink()
        (tmp_path / (tmp_path / path).with_suffix(".csv").name).write_text(cells)
    columns = ["path", "class_name", "split", "bald", "group_id"]
    assert rows_of(format="celeba", root=tmp_path)[columns].equals(original[columns])


def test_a_celeba_list_that_was_cut_short_is_refused(tmp_path):
    table = PUBLISHED["celeba"].write(tmp_path) / "Anno/list_attr_celeba.txt"
    table.write_text(table.read_text()[:-8])
    with pytest.raises(AuditError, match="cut short"):
        rows_of(format="celeba", root=tmp_path)


def test_adni_takes_dates_from_a_spreadsheet_unless_they_are_ambiguous(tmp_path):
    original = rows_of(format="adni", root=PUBLISHED["adni"].write(tmp_path))
    table = tmp_path / "ADNIMERGE_22Apr2024.csv"
    table.write_text(re.sub(r"(\d{4})-(\d\d)-(\d\d)", r"\2/\3/\1", table.read_text()))
    assert rows_of(format="adni", root=tmp_path).equals(original)
    table.write_text(table.read_text().replace("/20/", "/02/"))
    with pytest.raises(AuditError, match="not a clear date"):
        rows_of(format="adni", root=tmp_path)
