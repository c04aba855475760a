import re

import pandas as pd
import pytest
from helpers import picture, write_dataset, write_pictures

from shortcut_audit.api import read_table

KEYS = ["model", "seed", "marker", "inject_p"]


@pytest.mark.slow
def test_several_classes_markers_seeds_and_sizes(project, tmp_path):
    dataset = write_dataset(root := tmp_path / "data", count=90, labels=("a", "b", "c"))
    write_pictures(root, [f"masks/{n:03d}.png" for n in range(90)])
    picture(1).save(tmp_path / "logo.png")
    small = {"width": 4, "training": {"epochs": 3}}
    project.use(
        name="own",
        dataset=dataset | {"image_size": 32, "anatomy": {"masks": "masks/{stem}.png"}},
        models=[
            small | {"name": "m", "seeds": [3, 4]},
            small | {"name": "large", "input": {"size": 48}},
        ],
        shortcut={
            "markers": ["ruler", {"file": str(tmp_path / "logo.png"), "size": 0.3, "jitter": 0.1}],
            "inject_p": [87.5],
            "other_p": [10],
            "marked_class": "b",
        },
    )
    project.snakemake()
    results = project.folder / "results/own"
    summary, epochs, states, comparisons = (
        read_table(results / f"shortcut/{name}.parquet")
        for name in ("summary", "epochs", "states", "comparisons")
    )
    shares = (
        summary.query("metric == 'right_reason'").dropna(subset="seed").set_index(KEYS)["value"]
    )
    counted = states.assign(right=states["state"] == "right_reason").groupby(KEYS)["right"].mean()
    assert shares.to_dict() == pytest.approx(counted.to_dict())
    history = read_table(results / "models/shortcut/m/seed-4/bitmap-p87.5-o10.history.parquet")
    tracked = (
        epochs.query("metric == 'right_reason'").set_index([*KEYS, "epoch"])["value"].to_dict()
    )
    assert (
        tracked["m", 4, "bitmap", 87.5, history.query("kept")["epoch"].item()]
        == shares["m", 4, "bitmap", 87.5]
    )
    areas = summary.query("metric == 'auc' and marker == 'ruler' and inject_p > 0")
    means = areas.dropna(subset="seed").groupby("model")["value"].mean()
    compared = comparisons.query("metric == 'auc' and marker == 'ruler' and inject_p > 0")
    assert compared["value"].item() == pytest.approx(means["large"] - means["m"])

    panels = read_table(results / "shortcut/triplets/panels.parquet")
    assert (set(panels["kind"]), set(panels["pick"])) == (
        {"sets", "rates", "models"},
        {"random", "extreme"},
    )
    panel = panels.query("model == 'large' and marker == 'bitmap' and strip == 'conflict'").iloc[0]
    folder = results / "predictions/shortcut/large/seed-0/bitmap-p87.5-o10"
    stored = pd.read_csv(folder / "marked-bitmap.csv", index_col="sample_id").loc[
        panel["sample_id"]
    ]
    assert stored["label"] != 1
    assert stored["p_1"] == pytest.approx(panel["probability"])
    assert "“large” minus “m”, bitmap marker" in (results / "report.html").read_text()

    picture(2).save(tmp_path / "logo.png")
    retrained = re.findall(
        r"rule train_marked:.*?variant=(\S+)", project.snakemake("-n"), re.DOTALL
    )
    assert set(retrained) == {"unmarked", "bitmap-p87.5-o10"}
    picture(1).save(tmp_path / "logo.png")
    picture(99).save(root / "masks/007.png")
    stale = project.rules("-n")
    assert "map_evidence" in stale
    assert "train_marked" not in stale
