"""Audits the audit: does its verdict on a planted site signature match the true reliance?

    python benchmarks/detection.py [nih | ham10000] [--signature grain|haze] [--folder DIR]

Some patients train models, with the signature tied to the label at several strengths. The others
are audited as a folder of images whose site is tied to the label too. The audit knows each image's
site, and nothing of the signature. One cross-fitted generator serves all models.
"""

from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import torch
from measuring import PROCESSES, counted, data, main, size, table, tell, tell_share
from PIL import Image
from torchvision.transforms.functional import gaussian_blur
from workflows import run_study, shrunk

from shortcut_audit.api import read_table
from shortcut_audit.core.limits import Limits
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.data.conditions import Condition, to_uint8
from shortcut_audit.data.images.array import open_images
from shortcut_audit.models.config import Network, Training
from shortcut_audit.models.prediction import predict
from shortcut_audit.models.torch_classifier import new_classifier
from shortcut_audit.models.training import Examples, train

DATASETS = {
    "nih": ("nih-chestxray14", {"other": "*", "effusion": "Effusion"}),
    "ham10000": ("ham10000", {"nevus": "nv", "melanoma": "mel"}),
}
# The share of the positives at site B less that of the negatives, and the models trained at each.
STRENGTHS = size({0: 40, 0.15: 20, 0.35: 20, 0.7: 20}, {0.7: 1})
# Its models need a stronger tie before they lean on the signature.
MORE_STRENGTHS = size({"ham10000": {0.95: 20}}, {})
AUDITED_STRENGTH = 0.4
TRAINING = Training(
    epochs=size(2, 1), steps_per_epoch=size(200, 30), learning_rate=0.004, keep="last"
)
SPLIT = size({"train": 0.38, "val": 0.02, "test": 0.6}, {"train": 0.83, "val": 0.02, "test": 0.15})
# The bands of true reliance in the table, each with its upper end.
BANDS = {
    "Under 0.03": 0.03,
    "To 0.07": 0.07,
    "To 0.1": 0.1,
    "To 0.15": 0.15,
    "To 0.2": 0.2,
    "More": 1.01,
}
TITLES = {"nih": "NIH", "ham10000": "HAM10000"}


def grain(batch, rows):
    """A little brighter, darker in the corners, with a grain of 3 grey levels."""
    side = batch.shape[-1]
    across = torch.linspace(-1, 1, side) ** 2
    noise = [np.random.default_rng(row).standard_normal((1, side, side), "f4") for row in rows]
    shaded = batch**0.95 * (1 - 0.04 * (across + across[:, None]))
    return torch.from_numpy(to_uint8(shaded + 3 / 255 * torch.from_numpy(np.array(noise)))) / 255


def haze(batch, rows):
    """A little softer and flatter, and brighter towards the top. No limit was set on this one."""
    down = torch.linspace(1, -1, batch.shape[-1])[:, None]
    soft = gaussian_blur(batch, [3, 3], [0.6, 0.6])
    return torch.from_numpy(to_uint8(0.88 * soft + 0.06 + 0.04 * down)) / 255


SIGNATURES = {"grain": grain, "haze": haze}


def at_site_b(samples, strength, seed):
    """Whole groups, in exact shares of each class."""
    groups = samples.groupby("group_id")[["label", "split"]].max()
    lots = groups.assign(lot=[seed_for(seed, group) for group in groups.index])
    ranks = lots.groupby(["split", "label"])["lot"].rank(pct=True)
    chosen = ranks <= 0.5 + strength * (groups["label"].astype(int) - 0.5)
    return samples["group_id"].map(chosen).to_numpy(bool)


def where_at_b(chosen, signed):
    return lambda batch, rows: torch.where(
        torch.from_numpy(chosen[rows]).view(-1, 1, 1, 1), signed(batch, rows), batch
    )


def prepare(name, folder, signed):
    """Decodes the real images, and writes the audited ones as a user's folder."""
    root, classes = DATASETS[name]
    dataset = {"format": name, "root": str(data(root)), "classes": classes, "split": SPLIT}
    run_study(folder, {"name": "real", "dataset": dataset, "audits": "review"}, "samples")
    samples, images = real_images(folder)
    at_b, rows = at_site_b(samples, AUDITED_STRENGTH, "audited"), samples.query("split == 'test'")
    shown = Condition(images, rows.index.to_numpy(), where_at_b(at_b, signed))
    (folder / "audited").mkdir(exist_ok=True)
    for positions in shown.in_order():
        batch = to_uint8(shown.batch(positions, torch.device("cpu")))
        for row, pixels in zip(shown.rows[positions], batch, strict=True):
            Image.fromarray(np.moveaxis(pixels, 0, -1).squeeze()).save(
                folder / f"audited/{row}.png"
            )
    listed = rows[["class_name", "group_id"]].assign(file=rows.index.astype(str) + ".png")
    listed.assign(site=np.where(at_b[rows.index], "B", "A")).to_csv(folder / "audited/table.csv")


def real_images(folder):
    results = folder / "results/real"
    return read_table(results / "samples.parquet"), open_images(results / "images.npy")


def trained(folder, signed, strength, seed):
    """Trains a model, and finds its true reliance by toggling the signature."""
    torch.set_num_threads(1)
    samples, images = real_images(folder)
    classifier = new_classifier(Network(), "ab", images.shape, seed)
    name = f"tied-{100 * strength:.0f}-{seed}"
    if not (weights := folder / f"models/{name}.pt").exists():
        planted = where_at_b(at_site_b(samples, strength, seed), signed)
        examples = (Examples.of(samples, split, images, planted) for split in ("train", "val"))
        train(classifier, *examples, TRAINING, seed)
        torch.save(classifier.network.state_dict(), weights)
    classifier.network.load_state_dict(torch.load(weights))
    rows = samples.query("split == 'test'")
    at_a, at_b = (
        predict(classifier, Condition(images, rows.index.to_numpy(), edit))[:, 1] >= 0.5
        for edit in (None, signed)
    )
    true = pd.Series(at_b.astype(int) - at_a, rows.index).groupby(rows["label"]).mean().mean()
    return {"model": name, "strength": strength, "true": true}


def audited(folder, classes, names):
    """Each model's reliance as the pipeline finds it, and the difference seen on real images."""
    dataset = {
        "root": "audited",
        "metadata": "table.csv",
        "columns": {"path": "file", "label": "class_name", "group": "group_id"},
        "attributes": {"site": "site"},
        "classes": {own: own for own in classes},
        "split": "test",
    }
    scaling = {"size": 64, "channels": real_images(folder)[1].shape[1], "mean": 0.5, "std": 0.25}
    models = [
        {"name": name, "arch": "small_cnn", "weights": f"models/{name}.pt", "input": scaling}
        for name in names
    ]
    study = {"name": "audit", "dataset": dataset, "models": models, "audits": "review"}
    review = {"review": {"redraw": "site", "images": 20}}
    files = {name: f"results/audit/review/{name}/findings.parquet" for name in names}
    run_study(folder, shrunk(study | review), *files.values())
    print(read_table(folder / "results/audit/review/checks.parquet").to_string(), flush=True)
    findings = pd.concat(read_table(folder / file) for file in files.values()).set_index("model")
    found = findings.query("check == 'reliance'")[["value", "low", "high", "verdict"]]
    return found.assign(observed=findings.query("check == 'difference'")["value"])


def record(trials, title):
    errors = trials[["value", "observed"]].sub(trials["true"], axis=0).abs().mean()
    holds = trials["true"].between(trials["low"], trials["high"])
    bands = pd.cut(trials["true"].abs(), [0, *BANDS.values()], right=False, labels=list(BANDS))
    column = {band: counted(trials["verdict"][bands == band]) for band in BANDS}
    column |= {"Mean error": errors["value"], "Without a generator": errors["observed"]}
    table("True reliance", pd.DataFrame({title: column}), form=".3f")
    relies = trials["true"].abs() >= Limits().reliance
    tell_share(f"{title}: passed over the limit", trials["verdict"][relies] == "pass", most=0)
    tell_share(f"{title}: failed under the limit", trials["verdict"][~relies] == "fail", most=0)
    tell(f"{title}: intervals holding the truth", holds.mean(), least=0.95, form=".0%")


def measure(folder, dataset, signature):
    (folder / "models").mkdir(exist_ok=True)
    signed = SIGNATURES[signature]
    prepare(dataset, folder, signed)
    strengths = STRENGTHS | MORE_STRENGTHS.get(dataset, {})
    runs = [
        (own, seed_for(str(own), n) % 10**6)
        for own, count in strengths.items()
        for n in range(count)
    ]
    with ProcessPoolExecutor(size(None, 1), PROCESSES) as pool:
        trials = pd.DataFrame(pool.map(partial(trained, folder, signed), *zip(*runs, strict=True)))
    trials = trials.join(audited(folder, DATASETS[dataset][1], trials["model"]), on="model")
    trials.to_csv(folder / "trials.csv", index=False)
    record(trials, TITLES[dataset] + ("" if signature == "grain" else f", {signature}"))


def nih(folder, signature="grain"):
    measure(folder, "nih", signature)


def ham10000(folder, signature="grain"):
    measure(folder, "ham10000", signature)


if __name__ == "__main__":
    main(nih, ham10000)
