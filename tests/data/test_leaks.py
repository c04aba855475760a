import io

import numpy as np
import pandas as pd
import pytest
from helpers import encoded, picture, samples_table
from PIL import Image

from shortcut_audit.data.config.dataset import Split
from shortcut_audit.data.duplicates import find_duplicates
from shortcut_audit.data.leaks import find_leaks
from shortcut_audit.data.splits import ANY_SPLIT, with_splits


def duplicates_among(pictures):
    ids = samples_table([0] * len(pictures))["sample_id"]
    return find_duplicates(np.array(pictures)[:, None], ids)


def pairs_of(duplicates):
    return {(int(a[1:]), int(b[1:]), kind) for a, b, kind, _ in duplicates.to_numpy()}


def saved_anew(image):
    darker = image.resize((100, 100)).point(lambda value: 0.8 * value)
    return Image.open(io.BytesIO(encoded(darker, "JPEG"))).resize(image.size)


def test_copies_are_found_and_nothing_else():
    pictures = [picture(seed, 64) for seed in range(300)]
    found = duplicates_among([*pictures, pictures[5], saved_anew(pictures[9])])
    assert pairs_of(found) == {(5, 300, "exact"), (9, 301, "near")}


def test_real_chests_are_told_apart_and_their_copies_are_not(real_data):
    paths = sorted((real_data / "nih-chestxray14/images").iterdir())[:1000]
    chests = [Image.open(path).resize((64, 64)) for path in paths]
    found = pairs_of(duplicates_among([*chests, *map(saved_anew, chests[:50])]))
    assert found <= {(n, 1000 + n, "near") for n in range(50)}
    assert len(found) >= 48


@pytest.fixture
def twins():
    ids = samples_table([0] * 200)["sample_id"].to_numpy()
    return pd.DataFrame({"sample_id": ids[:40], "other_id": ids[100:140], "kind": "near"})


def test_our_own_split_keeps_copies_together(twins):
    rows = samples_table([0, 1] * 100, ANY_SPLIT)
    assert len(find_leaks(with_splits(rows, Split(), 0), twins)) > 5
    assert find_leaks(with_splits(rows, Split(), 0, twins), twins).empty


def test_a_supplied_split_is_kept_and_its_leaks_are_listed(twins):
    groups = [*range(199), 50]
    rows = samples_table([0, 1] * 100, ["train"] * 139 + ["val"] * 30 + ["test"] * 31, groups)
    samples = with_splits(rows, Split(), 0, twins)
    assert samples["split"].tolist() == rows["split"].tolist()
    assert find_leaks(samples, twins).to_numpy().tolist() == [
        ["s0199", "group", "test", "train"],
        ["s0139", "near", "val", "train"],
    ]
