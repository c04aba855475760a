"""Small datasets for tests."""

import io
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

from shortcut_audit.audits.oodselect.splits import SPLIT_CYCLE
from shortcut_audit.audits.oodselect.zoo import Zoo
from shortcut_audit.core.workspace import Workspace
from shortcut_audit.data.config.dataset import Pixels, Source
from shortcut_audit.data.images.files import decode_file, state_of
from shortcut_audit.data.images.picture import UnreadableError
from shortcut_audit.pipeline.steps.data import harmonise

HOME = Path(__file__).parents[1]
ENCODER, PROPOSER = "sentence-transformers/all-MiniLM-L6-v2", "HuggingFaceTB/SmolLM2-135M-Instruct"
COLUMNS = {"path": "File", "label": "Finding", "group": "Patient"}


def picture(seed=0, size=32):
    """Smooth, without symmetry, and different for each seed."""
    coarse = np.random.default_rng(seed).integers(256, size=(6, 6), dtype=np.uint8)
    return Image.fromarray(coarse).resize((size, size), Image.Resampling.BICUBIC)


def encoded(image, format="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def shown(content, **settings):
    """The pixels that a study of this one file would get."""
    with TemporaryDirectory() as root:
        Path(root, "image").write_bytes(content)
        source, settings = Source(root=root), Pixels(**{"image_size": 32} | settings)
        row, pixels = decode_file(state_of("image", source), source, settings)
    if pixels is None:
        raise UnreadableError(row["reason"])
    return pixels.astype(int)


def dicom(pixels, compressed=None, **tags):
    """`compressed` is a transfer syntax with the encoded frame."""
    pixels, dataset = np.asarray(pixels), Dataset()
    dataset.SOPClassUID = uid.SecondaryCaptureImageStorage
    dataset.set_pixel_data(pixels, "MONOCHROME2", 8 if pixels.itemsize == 1 else 12)
    dataset.update(tags)
    if compressed:
        dataset.file_meta.TransferSyntaxUID = compressed[0]
        dataset.PixelData = encapsulate([compressed[1]])
    dataset.save_as(buffer := io.BytesIO(), enforce_file_format=True)
    return buffer.getvalue()


def write_pictures(root, paths):
    for seed, path in enumerate(paths):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        picture(seed).save(root / path, None if Path(path).suffix else "PNG")


def write_dataset(root, count=60, labels=("normal", "effusion")):
    """A folder of images with labels.csv. Returns the `dataset` section that reads it."""
    table = pd.DataFrame(
        {
            "File": [f"images/{n:03d}.png" for n in range(count)],
            "Finding": [labels[n % len(labels)] for n in range(count)],
            "Patient": [f"{n // 2:03d}" for n in range(count)],
            "Hospital": ["AB"[n // 2 % 2] for n in range(count)],
        }
    )
    write_pictures(root, table["File"])
    table.to_csv(root / "labels.csv", index=False)
    return {
        "root": str(root),
        "metadata": "labels.csv",
        "columns": COLUMNS,
        "attributes": {"site": "Hospital"},
    }


def rows_of(**source):
    return harmonise(Source(**source))["rows"]


def values(cells):
    return [None if pd.isna(cell) else cell for cell in cells]


def fates(rows):
    """Each row's class, or why it is left out."""
    return values(rows["reason"].fillna(rows["class_name"]))


def samples_table(labels, split="test", groups=None, **attributes):
    ids = [f"s{n:04d}" for n in range(len(labels))]
    return pd.DataFrame(
        {
            "sample_id": ids,
            "path": [f"{name}.png" for name in ids],
            "label": pd.array(labels, dtype="Int64"),
            "class_name": [f"class{label}" for label in labels],
            "group_id": ids if groups is None else [str(group) for group in groups],
            "split": split,
            **attributes,
        }
    )


def binary(positive):
    positive = np.asarray(positive, dtype=float)
    return np.stack([1 - positive, positive], axis=1)


BAND = np.uint8([100] * 4 + [0] * 12)


def banded_images():
    """Samples, their plain images, and their images: those from site B have a bright band."""
    splits = ["train"] * 320 + ["val"] * 20 + ["test"] * 60
    samples = samples_table([0, 1] * 200, splits, site=list("AABB") * 100)
    plain = np.array([np.asarray(picture(seed, 16)) // 2 for seed in range(400)])[:, np.newaxis]
    return samples, plain, plain + BAND * (samples["site"] == "B").to_numpy().reshape(-1, 1, 1, 1)


def planted_zoo(inverse=60, runs=300):
    """Better models do better on 400 samples, except on the first `inverse`."""
    random = np.random.default_rng(0)
    skill, numbers = random.uniform(-1, 1, (runs, 1)), np.arange(runs)
    chance = 0.6 + 0.3 * skill * np.where(np.arange(400) < inverse, -1, 1)
    models = pd.DataFrame(
        {
            "run_id": [f"run{number}" for number in numbers],
            "family": np.array(list("abc"))[numbers % 3],
            "split": np.array(SPLIT_CYCLE)[numbers % len(SPLIT_CYCLE)],
            "id_accuracy": 0.75 + 0.15 * skill[:, 0],
        }
    )
    return Zoo(random.random(chance.shape) < chance, models, samples_table([0, 1] * 200))


def workspace(folder, training_log="csv", checkpoint_seconds=0):
    return Workspace(
        folder / "scratch", folder / "logs", "job", "study", training_log, checkpoint_seconds
    )


class Killed(Exception):
    pass


def counted(images, fatal=None):
    """Images that count how often they are read, and end the work at the `fatal` time."""

    class Counted(np.ndarray):
        reads = 0

        def __getitem__(self, rows):
            Counted.reads += 1
            if Counted.reads == fatal:
                raise Killed
            return images[rows]

    return images.view(Counted)


def assert_resumes(work, images, folder, shares=(0.2, 0.55, 0.92)):
    """`work(images)` gives the same tensors and logs after a kill, and repeats next to nothing."""
    with workspace(folder / "whole", checkpoint_seconds=1000):
        expected = work(whole := counted(images))
    for share in shares:
        with pytest.raises(Killed), workspace(folder / str(share)):
            work(counted(images, fatal := round(share * whole.reads)))
        with workspace(folder / str(share)):
            found = work(rest := counted(images))
        assert found.keys() == expected.keys()
        assert all(np.array_equal(found[key], expected[key]) for key in expected)
        assert rest.reads <= whole.reads - fatal + 6
        (log,) = (folder / "whole/logs").iterdir()
        assert (folder / str(share) / "logs" / log.name).read_text() == log.read_text()
