"""Decoding and harmonising, on generated files. Run it on a quiet machine with two cores."""

import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import fastest, tell, time_and_memory
from PIL import Image

from shortcut_audit.data.config.dataset import Dataset, Pixels, Source
from shortcut_audit.data.images.files import build_array
from shortcut_audit.pipeline.steps.data import decode, harmonise, list_duplicates, split

RANDOM = np.random.default_rng(0)


def photograph(size, grain):
    """Smooth shapes under grain, which costs a JPEG decoder what real detail does."""
    shapes = Image.fromarray(RANDOM.integers(30, 225, (8, 8, 3), np.uint8)).resize(size)
    noise = RANDOM.integers(grain, size=(size[1], size[0], 1), dtype=np.uint8)
    return Image.fromarray(np.asarray(shapes).clip(0, 255 - grain) + noise)


def plain_pillow(root, paths):
    images = [np.asarray(Image.open(root / path).resize((224, 224), 2)) for path in paths]
    np.save(root / "plain.npy", images)


def large_jpegs(root, count=256):
    paths = [f"{n}.jpg" for n in range(count)]
    for n, path in enumerate(paths):
        if n < 8:
            photograph((3000, 2500), grain=12).save(root / path, quality=90)
        else:
            os.link(root / paths[n % 8], root / path)
    ours = partial(build_array, paths, Source(root=root), Pixels(image_size=224), root / "a.npy")
    times = fastest(
        {"Pillow": partial(plain_pillow, root, paths), 1: partial(ours, 1), 2: partial(ours, 2)}
    )
    print("Images a second:", {name: round(count / time) for name, time in times.items()})
    return [
        tell("One core against plain Pillow", times["Pillow"] / times[1], least=1.5),
        tell("Two cores against one", times[1] / times[2], least=1.7),
    ]


def dataset_of(root, count):
    pd.DataFrame(
        {
            "File": [f"{n // 1000}/{n}.jpg" for n in range(count)],
            "Finding": RANDOM.choice(["No Finding", "Effusion", "Mass|Effusion", "Mass"], count),
            "Patient": RANDOM.integers(count // 4, size=count),
            "Site": RANDOM.choice(list("ABCDE"), count),
            "Sex": RANDOM.choice(["Male", "Female"], count),
            "Age": RANDOM.integers(10, 95, count),
        }
    ).to_csv(root / f"{count}.csv", index=False)
    return Dataset(
        root=root,
        metadata=f"{count}.csv",
        columns={"path": "File", "label": "Finding", "group": "Patient"},
        label_separator="|",
        classes={"other": "*", "effusion": "Effusion"},
        attributes={"site": "Site", "sex": {"map": {"Male": "M"}}, "age": {"bins": [40, 60]}},
        filters=[{"column": "Age", "min": 10}],
        image_size=128,
    )


def table_to_samples(dataset, out):
    rows, images = harmonise(dataset.source)["rows"], out / "images.npy"
    files = decode(dataset.source, dataset.pixels, True, rows, images, threads=2)["files"]
    split(dataset.split, 0, rows, files, list_duplicates(rows, files, np.load(images, "r")))


def many_images(root):
    for n in range(400_000):
        path = root / f"{n // 1000}/{n}.jpg"
        path.parent.mkdir(exist_ok=True)
        if n < 100_000:
            photograph((64, 64), grain=12).save(path)
        else:
            path.touch()  # Harmonising looks for each file, and opens none.
    (short, _), (long, memory) = (
        time_and_memory(table_to_samples, dataset_of(root, count), root / "out")
        for count in (10_000, 100_000)
    )
    print(f"Table to samples: {short:.1f} s for 10,000 images, {long:.1f} s for 100,000")
    source = dataset_of(root, 400_000).source
    harmonising, _ = time_and_memory(harmonise.main, source, True, root / "r", root / "t")
    return [
        tell("Time for ten times the images", long / short, most=11),
        tell("Peak MB for 100,000 images", memory, most=1000),
        tell("Seconds to harmonise 400,000 rows", harmonising, most=20),
    ]


def one_name(root, count=223_414):
    """CheXpert's size and shape: nearly all files are called view1_frontal.jpg."""
    paths = [f"patient{n // 3:05d}/study{n % 3 + 1}/view1_frontal.jpg" for n in range(count)]
    for path in paths:
        (file := root / "CheXpert-v1.0 batch 2 (train 1)" / path).parent.mkdir(parents=True)
        file.touch()
    table = pd.DataFrame({"Path": [f"CheXpert-v1.0/train/{path}" for path in paths]})
    cells = {"Sex": ["Male", "Female"], "Age": range(18, 90), "AP/PA": ["AP", "PA"]}
    cells |= {"Frontal/Lateral": ["Frontal"], "No Finding": ["1.0", ""]}
    cells |= {f"Finding {n}": ["1.0", "0.0", "-1.0", ""] for n in range(13)}
    table = table.assign(**{name: RANDOM.choice(own, count) for name, own in cells.items()})
    table.to_csv(root / "train.csv", index=False)
    source = Source(format="chexpert", root=root)
    seconds, _ = time_and_memory(harmonise.main, source, True, root / "r", root / "t")
    assert pd.read_parquet(root / "r")["_found"].all()
    return [tell(f"Seconds to harmonise {count:,} files of one name", seconds, most=30)]


if __name__ == "__main__":
    met = []
    for benchmark in (large_jpegs, many_images, one_name):
        with tempfile.TemporaryDirectory() as folder:
            met += benchmark(Path(folder))
    sys.exit(not all(met))
