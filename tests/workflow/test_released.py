"""What a release stored opens in every later one.

format-1/ is part of the results of the study `smoke` as commit 4784e05 wrote them. Its images.npy
is cut to the first test images. generators/ has tiny generators that the same commit trained, with
what they made of four of those images. Never write it again with newer code.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from shortcut_audit.api import load_classifier, read_table
from shortcut_audit.audits.oodselect.config import SearchSettings
from shortcut_audit.audits.oodselect.standalone import select_in
from shortcut_audit.core.files import sha256
from shortcut_audit.generators.config import InferenceSettings
from shortcut_audit.generators.learned import Generator
from shortcut_audit.models.tensors import save_tensors

STORED = Path(__file__).with_name("format-1")
TABLES = sorted(path.relative_to(STORED) for path in STORED.rglob("*.parquet"))


@pytest.mark.parametrize("table", TABLES, ids=str)
def test_a_table_opens_whole_and_todays_has_all_its_columns(table, smoke):
    stored = read_table(STORED / table)
    pd.testing.assert_frame_equal(stored, pd.read_parquet(STORED / table))
    assert set(stored) <= set(read_table(smoke / table))


def test_a_checkpoint_gives_the_predictions_that_were_stored():
    classifier = load_classifier(STORED / "models/shortcut/small/seed-0/unmarked.safetensors")
    images = torch.from_numpy(np.load(STORED / "images.npy")) / 255
    stored = pd.read_csv(STORED / "predictions/review/small/real/clean.csv")["p_1"][: len(images)]
    assert classifier(images).softmax(dim=1)[:, 1].tolist() == pytest.approx([*stored], abs=1e-4)


@pytest.mark.parametrize("kind", ["vae", "hvae", "gan", "flow", "local"])
def test_a_generator_gives_the_counterfactuals_that_were_stored(kind):
    file, cpu = STORED / f"generators/{kind}.safetensors", torch.device("cpu")
    generator = Generator.load(file, InferenceSettings(temperature=0), cpu)
    images, sites = (
        np.load(STORED / "images.npy")[:4, :, ::2, ::2],
        pd.DataFrame({"site": [*"AAAA"]}),
    )
    (generated,) = generator.counterfactuals(images, sites, sites.assign(site="B"))
    assert np.abs(generated.astype(int) - np.load(file.with_suffix(".npy"))).max() <= 1


def test_a_zoo_gives_the_correlation_that_was_stored(tmp_path):
    search = SearchSettings(trials=1, permutations=0)
    found = select_in(STORED / "oodselect/scanner-A-to-B/zoo", tmp_path, search).summary
    ours, stored = (
        own.query("method == 'all' and metric == 'pearson'")["value"].tolist()
        for own in (found, read_table(STORED / "oodselect/summary.parquet"))
    )
    assert ours == pytest.approx(stored)


def test_the_checkpoint_of_a_finished_model_opens(tmp_path, monkeypatch):
    """It holds what that commit wrote: the model's keys, and the hashes of its files."""
    monkeypatch.chdir(tmp_path)
    Path("nets.py").write_text("import torch\nbuild = lambda: torch.nn.AdaptiveAvgPool2d(1)")
    given = {
        "size": 32,
        "channels": None,
        "mean": [0.5],
        "std": [1.0],
        "order": "rgb",
        "layout": "nchw",
    }
    model = {
        "name": "m",
        "factory": "nets.py:build",
        "output": "logits",
        "input": given,
        "known": {},
    }
    kept = {"model": model, "classes": ["a", "b"], "fetched": None}
    save_tensors(
        {}, {"finished": kept | {"sha256": {"nets.py": sha256(Path("nets.py"))}}}, Path("m")
    )
    assert load_classifier("m")(torch.ones(1, 1, 32, 32)).tolist() == [[0, 0.5]]
