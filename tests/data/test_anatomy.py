import numpy as np
import pytest
from helpers import COLUMNS, dicom, rows_of
from PIL import Image

from shortcut_audit.api import AuditError
from shortcut_audit.data.config.dataset import Dataset
from shortcut_audit.data.images.files import build_array
from shortcut_audit.pipeline.steps.data import draw_anatomy

BOXES = {"table": "boxes.csv", "image": "Image", "label": "Finding", "xywh": list("xywh")}


def masks_of(folder, dataset):
    rows = rows_of(**dataset.source.model_dump()).query("reason.isna()")
    samples, masks = rows.reset_index(drop=True), folder / "masks.npy"
    draw_anatomy(dataset.source, dataset.pixels, dataset.anatomy, samples, masks)
    return samples, np.load(masks)


@pytest.fixture
def study(tmp_path):
    """Two wide images with a bright lesion. The first has a box, and a mask at another size."""
    image = np.zeros((60, 120), np.uint8)
    image[10:30, 40:70] = 255
    for name in ("a.png", "b.png"):
        Image.fromarray(image).save(tmp_path / name)
    (tmp_path / "masks").mkdir()
    Image.fromarray(image // 255).resize((240, 240), 0).save(tmp_path / "masks/a_m.png")
    (tmp_path / "t.csv").write_text("File,Finding,Patient\na.png,ill,1\nb.png,well,2\n")
    (tmp_path / "boxes.csv").write_text(
        "Image;Finding;x;y;w;h\nA;Ill;40,0;10;30;20\na.png;other;0;0;9;9\nb.png;well;;;;\n"
    )
    return {"root": tmp_path, "metadata": "t.csv", "columns": COLUMNS, "image_size": 32}


@pytest.mark.parametrize("resize", ["squash", "crop", "pad"])
@pytest.mark.parametrize("anatomy", [{"masks": "masks/{stem}_m.png"}, {"boxes": BOXES}])
@pytest.mark.parametrize("has_tall_pixels", [False, True])
def test_a_mask_lands_on_its_lesion(study, tmp_path, resize, anatomy, has_tall_pixels):
    if has_tall_pixels:
        content = dicom(Image.open(tmp_path / "a.png"), PixelAspectRatio=[3, 2])
        (tmp_path / "a.png").write_bytes(content)
    dataset = Dataset(**study, resize=resize, anatomy=anatomy)
    _, masks = masks_of(tmp_path, dataset)
    build_array(["a.png"], dataset.source, dataset.pixels, tmp_path / "images.npy")
    image = np.load(tmp_path / "images.npy")[0]
    assert np.minimum(masks[0], image).sum() / np.maximum(masks[0], image).sum() > 0.85
    assert not masks[1].any()


@pytest.mark.parametrize(
    ("anatomy", "message"),
    [
        ({"masks": "masks/{stem}.png"}, "fits no sample"),
        ({"masks": "masks/a_m.png"}, "mask of several images"),
        ({"boxes": BOXES | {"xywh": None, "xyxy": list("xywh")}}, "row 2 .*no area"),
        ({"boxes": BOXES | {"frame": 32}}, "outside the image"),
    ],
)
def test_anatomy_that_does_not_fit_is_refused(study, tmp_path, anatomy, message):
    with pytest.raises(AuditError, match=message):
        masks_of(tmp_path, Dataset(**study, anatomy=anatomy))


@pytest.mark.parametrize(
    ("line", "message"),
    [("a.png,ill,1,,5,5", "row 2 .*four numbers"), ("z.png,ill,1,1,5,5", "fits no")],
)
def test_a_box_that_cannot_be_used_is_not_passed_over(study, tmp_path, line, message):
    (tmp_path / "boxes.csv").write_text(f"Image,Finding,x,y,w,h\n{line}\n")
    with pytest.raises(AuditError, match=message):
        masks_of(tmp_path, Dataset(**study, anatomy={"boxes": BOXES}))


def test_nih_has_boxes_for_the_finding_that_gave_the_class(real_data, tmp_path):
    classes = {"none": "No Finding", "infiltration": "Infiltration"}
    root = real_data / "nih-chestxray14"
    samples, masks = masks_of(tmp_path, Dataset(format="nih", root=root, classes=classes))
    boxed = samples[masks.any(axis=(1, 2, 3))]
    lines = (root / "BBox_List_2017.csv").read_text().splitlines()
    listed = {f"images/{line.split(',')[0]}" for line in lines if ",Infiltrate," in line}
    assert set(boxed["path"]) == listed & set(samples["path"]) != set()


def test_with_tasks_an_image_has_the_boxes_of_those_that_it_is_positive_for(real_data, tmp_path):
    root, tasks = real_data / "nih-chestxray14", ["Infiltration", "Mass"]
    samples, masks = masks_of(tmp_path, Dataset(format="nih", root=root, tasks=tasks))
    lines = [line.split(",") for line in (root / "BBox_List_2017.csv").read_text().splitlines()]
    expected = set()
    for task, word in zip(tasks, ["Infiltrate", "Mass"], strict=True):
        positives = set(samples["path"][samples[f"label:{task}"] == 1])
        expected |= {f"images/{line[0]}" for line in lines if line[1] == word} & positives
    assert set(samples["path"][masks.any(axis=(1, 2, 3))]) == expected != set()


def test_ham10000_masks_cover_what_is_darker_than_the_skin(real_data, tmp_path):
    root = real_data / "ham10000"
    dataset = Dataset(format="ham10000", root=root, classes={"a": "df", "b": "vasc"})
    samples, masks = masks_of(tmp_path, dataset)
    build_array(list(samples["path"]), dataset.source, dataset.pixels, tmp_path / "images.npy")
    green, inside = np.load(tmp_path / "images.npy")[:, 1], masks[:, 0] > 127
    assert np.mean([g[m].mean() < g[~m].mean() for g, m in zip(green, inside, strict=True)]) > 0.9
