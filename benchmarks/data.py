"""Decoding and harmonising, on generated files. Run it on a quiet machine with two cores.

python benchmarks/data.py [large-jpegs | many-images | one-name]
"""

import os
from functools import partial

import numpy as np
import pandas as pd
from measuring import fastest, main, size, tell, time_and_memory
from PIL import Image

from shortcut_audit.core.tables import write_table
from shortcut_audit.data.config.dataset import Dataset, Pixels, Source
from shortcut_audit.data.images.files import build_array
from shortcut_audit.pipeline.steps.data import decode, harmonise, list_duplicates, split

RANDOM = np.random.default_rng(0)
LARGE_JPEGS = size(256, 4)
DISTINCT = size(8, 2)  # The other large files are links to these.
GRAIN = 12  # In grey levels.
IMAGES = size(100_000, 400)
ROWS = 4 * IMAGES
CHEXPERT_ROWS = size(223_414, 300)


def photograph(width, height):
    """Smooth shapes under grain, which costs a JPEG decoder what real detail does."""
    shapes = Image.fromarray(RANDOM.integers(30, 225, (8, 8, 3), np.uint8)).resize((width, height))
    noise = RANDOM.integers(GRAIN, size=(height, width, 1), dtype=np.uint8)
    return Image.fromarray(np.asarray(shapes).clip(0, 255 - GRAIN) + noise)


def plain_pillow(root, paths):
    images = [np.asarray(Image.open(root / path).resize((224, 224), 2)) for path in paths]
    np.save(root / "plain.npy", images)


def large_jpegs(folder):
    paths = [f"{n}.jpg" for n in range(LARGE_JPEGS)]
    for n, path in enumerate(paths):
        if n < DISTINCT:
            photograph(3000, 2500).save(folder / path, quality=90)
        else:
            os.link(folder / paths[n % DISTINCT], folder / path)
    ours = partial(
        build_array, paths, Source(root=folder), Pixels(image_size=224), folder / "a.npy"
    )
    times = fastest(
        {"Pillow": partial(plain_pillow, folder, paths), 1: partial(ours, 1), 2: partial(ours, 2)}
    )
    print("Images a second:", {name: round(len(paths) / time) for name, time in times.items()})
    tell("Decoding's speed-up over Pillow", times["Pillow"] / times[1], least=1.5, form=".1f")
    tell("Its speed-up on two cores", times[1] / times[2], least=1.7, form=".1f")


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
    duplicates = list_duplicates(rows, files, np.load(images, "r"))
    split(dataset.split, 0, dataset.facts, [], rows, files, duplicates)


def harmonise_to(source, file):
    write_table(harmonise(source)["rows"], file)


def many_images(folder):
    for n in range(ROWS):
        path = folder / f"{n // 1000}/{n}.jpg"
        path.parent.mkdir(exist_ok=True)
        if n < IMAGES:
            photograph(64, 64).save(path)
        else:
            path.touch()  # Harmonising looks for each file, and opens none.
    (short, _), (long, memory) = (
        time_and_memory(table_to_samples, dataset_of(folder, count), folder / "out")
        for count in (IMAGES // 10, IMAGES)
    )
    print(f"Table to samples: {short:.1f} s, and {long:.1f} s for ten times the images")
    source = dataset_of(folder, ROWS).source
    harmonising, _ = time_and_memory(harmonise_to, source, folder / "rows.parquet")
    tell("Time for 100,000 images over 10,000", long / short, most=11, form=".1f")
    tell("Their peak MB", memory, most=1000, form=".0f")
    tell("Seconds to harmonise 400,000 rows", harmonising, most=20, form=".1f")


def one_name(folder):
    """CheXpert's size and shape: nearly all files are called view1_frontal.jpg."""
    paths = [
        f"patient{n // 3:05d}/study{n % 3 + 1}/view1_frontal.jpg" for n in range(CHEXPERT_ROWS)
    ]
    for path in paths:
        (file := folder / "CheXpert-v1.0 batch 2 (train 1)" / path).parent.mkdir(parents=True)
        file.touch()
    table = pd.DataFrame({"Path": [f"CheXpert-v1.0/train/{path}" for path in paths]})
    cells = {"Sex": ["Male", "Female"], "Age": range(18, 90), "AP/PA": ["AP", "PA"]}
    cells |= {"Frontal/Lateral": ["Frontal"], "No Finding": ["1.0", ""]}
    cells |= {f"Finding {n}": ["1.0", "0.0", "-1.0", ""] for n in range(13)}
    table = table.assign(**{name: RANDOM.choice(own, CHEXPERT_ROWS) for name, own in cells.items()})
    table.to_csv(folder / "train.csv", index=False)
    source = Source(format="chexpert", root=folder)
    seconds, _ = time_and_memory(harmonise_to, source, folder / "rows.parquet")
    assert pd.read_parquet(folder / "rows.parquet")["_found"].all()
    tell("Seconds to harmonise CheXpert's table", seconds, most=30, form=".1f")


if __name__ == "__main__":
    main(large_jpegs, many_images, one_name)
