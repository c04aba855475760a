"""A study that watches a folder, as a scheduled job runs it."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import HOME
from PIL import Image
from scipy.special import expit
from studies import RUN
from worlds import PLAIN, world, write_world

from shortcut_audit.api import monitor, read_table


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "incoming").mkdir()


def run():
    return subprocess.run(
        [*RUN, "s.yaml", "--fail-on", "alarm", "--cores", "1"], capture_output=True, text=True
    )


def stamps(folder):
    return {file: file.stat().st_mtime_ns for file in folder.glob("results/s/data/stream/**/*.*")}


def scores(seed, count=1000, lift=0):
    random = np.random.default_rng(seed)
    y = random.random(count) < 0.3
    columns = {"Finding": np.where(y, "sick", "healthy"), "Site": random.choice(["A", "B"], count)}
    columns["Score"] = expit(
        3 * (y - 0.5) + lift * (columns["Site"] == "B") + random.normal(size=count)
    )
    return pd.DataFrame(columns | {"Patient": [f"{seed}-{n // 2}" for n in range(count)]})


@pytest.mark.long
def test_a_new_table_reruns_only_its_own_jobs_and_its_alarm_sets_the_exit_status(tmp_path):
    scores(0, 4000).to_csv("scores.csv", index=False)
    dataset = {"columns": {"label": "Finding", "group": "Patient"}, "attributes": {"site": "Site"}}
    model = {
        "name": "ours",
        "predictions": "scores.csv",
        "output": "probabilities",
        "head": "Score",
    }
    study = {"name": "s", "dataset": dataset, "models": [model | {"threshold": 0.5}]}
    study["monitor"] = {"stream": "incoming", "site": "site"}
    (tmp_path / "s.yaml").write_text(yaml.safe_dump(study))
    months = {"2024-09": scores(1), "2024-10": scores(2, lift=-1.5).assign(Finding=None)}
    months["2024-09"].to_csv("incoming/2024-09.csv", index=False)
    assert (done := run()).returncode == 0, done.stderr
    assert "No alarm in 2024-09 at site B." in done.stdout
    first, written = read_table("results/s/monitor/periods.parquet"), stamps(tmp_path)

    months["2024-10"].to_csv("incoming/2024-10.csv", index=False, sep=";", decimal=",")
    assert (done := run()).returncode == 4, done.stderr
    assert "Alarm in 2024-10 at site B. Since 2024-10" in done.stdout
    assert written.items() < stamps(tmp_path).items()
    periods = read_table("results/s/monitor/periods.parquet")
    pd.testing.assert_frame_equal(periods.head(2), first, check_dtype=False)
    assert periods["is_measured"].tolist() == [True, True, False, False]
    assert "Over time" in (tmp_path / "results/s/report.html").read_text()

    stream = pd.concat(own.assign(month=name) for name, own in months.items())
    called = monitor(
        scores(0, 4000), stream, "Finding", "Score", "month", 0.5, "Patient", site="Site"
    )
    columns = ["period", "site", "alarm", "flagged"]
    assert called.tables["periods"][columns].values.tolist() == periods[columns].values.tolist()


@pytest.mark.long
@pytest.mark.parametrize(
    "prepared", [{"size": 32, "mean": 0, "std": 1}, {"transform": "prepare.py:to_tensor"}]
)
def test_a_network_scores_the_streams_images_and_their_files_are_watched(tmp_path, prepared):
    shutil.copy(HOME / "tests/worlds.py", "nets.py")
    (tmp_path / "prepare.py").write_text("from torchvision.transforms.functional import to_tensor")
    _, dataset = write_world(world(400, (0, 0)), tmp_path / "data")
    model = {"name": "ours", "factory": "nets.py:network", "output": "logits", "threshold": 0.5}
    model["input"] = {"channels": 1} | prepared
    study = {"name": "s", "dataset": dataset | {"attributes": {}}, "models": [model]}
    study |= {"audits": ["review"], "stress": {"perturbations": PLAIN["perturbations"]}}
    study |= {
        "review": {"images": 20, "heat_maps": 0},
        "monitor": {"stream": "incoming", "time": "Week"},
    }
    (tmp_path / "s.yaml").write_text(yaml.safe_dump(study))
    for week, share, suffix in ((1, 0, "png"), (2, 1, "bmp")):
        names = [f"week-{week}-{number}.{suffix}" for number in range(120)]
        for name, pixels in zip(names, world(120, (share, share)).images, strict=True):
            Image.fromarray(pixels).save(f"{dataset['root']}/{name}")
        pd.DataFrame({"File": names, "Patient": names, "Week": week}).to_csv(f"incoming/{week}.csv")
    assert (done := run()).returncode == 4, done.stderr
    periods = read_table("results/s/monitor/periods.parquet")
    assert periods["alarm"].tolist() == [False, True]
    assert "files" in periods["cause"][1]
    assert periods["flagged"][1] > periods["flagged"][0] + 0.2
