"""Are shortcuts found in real volumes and real embeddings, and do both scale?

python benchmarks/cases.py [hippocampus | memory | melanoma | million]

It needs SHORTCUT_AUDIT_DATA.
"""

import resource
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel
import numpy as np
import pandas as pd
import sources
import torch
from acquisition import true_difference
from measuring import data, in_a_new_process, main, size, tell, tell_share
from scipy.ndimage import gaussian_filter
from sklearn.metrics import roc_auc_score
from torch import nn
from torch.nn.functional import avg_pool3d, binary_cross_entropy_with_logits, interpolate, pad

from shortcut_audit.api import audit, repair

# Every hippocampus fits into this box.
BOX = 48, 64, 48
STEPS = size(300, 25)
MOST_VOLUMES = size(None, 24)
# The number of large volumes, and their side over that of a random grid of 16 x 16 x 8.
LARGE_VOLUMES = size(200, 12)
ENLARGEMENT = size(16, 2)
EMBEDDINGS = size(10**6, 2000)
# The shares of the negatives and of the positives that come from the second scanner.
SHARES = 0.15, 0.85
# Each crop was cut to the hippocampus, so its size follows the label, and every model reads it.
FACTS = ["file-depth", "volume-range", "volume-orientation", "volume-thickness"]


def noisy(values, random):
    """Rician noise, as in a magnitude image at a lower field."""
    return np.hypot(
        *(0.12 * values.mean() * random.normal(size=(2, *values.shape)) + [values, 0 * values])
    )


def smooth(values, random):
    return gaussian_filter(values, 0.8)


def shaded(values, random):
    """A surface coil's signal falls off from front to back."""
    return values * np.linspace(0.55, 1, values.shape[1])[:, None]


def prepared(volume):
    """Standardises a volume, and puts it in the middle of the box."""
    lacking = np.subtract(BOX, volume.shape[1:])[::-1]
    margins = np.c_[lacking // 2, lacking - lacking // 2].ravel().tolist()
    return pad((volume - volume.mean()) / volume.std(), margins)


def small_network():
    def stage(before, after):
        return nn.Conv3d(before, after, 3, 2, 1), nn.BatchNorm3d(after), nn.ReLU()

    stages = *stage(1, 8), *stage(8, 16), *stage(16, 16)
    return nn.Sequential(*stages, nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Linear(16, 1))


def trained(versions, labels, shares):
    """Each volume comes from the second scanner by the chance that its class has."""
    torch.manual_seed(0)
    network, targets = small_network(), torch.tensor(labels).float()
    optimiser = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=STEPS)
    for _ in range(STEPS):
        rows = torch.randint(len(labels), (16,))
        scanners = torch.rand(16) < torch.tensor(shares)[targets[rows].long()]
        batch = versions[scanners.long(), rows].roll(torch.randint(-2, 3, (3,)).tolist(), (2, 3, 4))
        optimiser.zero_grad()
        binary_cross_entropy_with_logits(network(batch)[:, 0], targets[rows]).backward()
        optimiser.step(), schedule.step()
    return network.eval()


def of_scanner(effect):
    """Half of the volumes train a model and its twin, and the other half audit both."""
    root, random = data("hippocampus"), np.random.default_rng(0)
    files = sorted((root / "images").glob("*.nii.gz"))[:MOST_VOLUMES]
    images = list(map(nibabel.load, files))
    sizes = [(nibabel.load(root / "masks" / own.name).get_fdata() > 0).sum() for own in files]
    labels, is_test = 1 * (sizes > np.median(sizes)), random.permutation(len(files)) % 2 == 0
    plain = [own.get_fdata(dtype=np.float32) for own in images]
    both = plain, [effect(own, random).astype(np.float32) for own in plain]
    versions = torch.stack(
        [torch.stack([prepared(torch.tensor(v)[None]) for v in own]) for own in both]
    )
    scanners, rows = random.random(len(files)) < np.take(SHARES, labels), []
    with TemporaryDirectory() as folder:
        paths = [Path(folder, files[row].name) for row in np.flatnonzero(is_test)]
        for path, row in zip(paths, np.flatnonzero(is_test), strict=True):
            values, kind = both[int(scanners[row])][row], images[row].get_data_dtype()
            values = values.round().clip(0, 255) if kind == np.uint8 else values
            nibabel.Nifti1Image(values.astype(kind), images[row].affine).to_filename(path)
        for name, shares in (("relies", (0.03, 0.97)), ("twin", (0.5, 0.5))):
            model = trained(versions[:, ~is_test], labels[~is_test], shares)
            with torch.no_grad():
                before, after = (model(own[is_test])[:, 0].numpy() for own in versions)
            result = audit(
                model,
                paths,
                labels[is_test],
                transform=prepared,
                orientation="RAS",
                facts=FACTS,
                threshold=0.5,
                output="logits",
                progress=False,
            )
            failed = result.findings.query("verdict == 'fail'")["check"]
            rows.append(
                {
                    "effect": effect.__name__,
                    "model": name,
                    "reliance": (after >= 0).mean() - (before >= 0).mean(),
                    "auc": roc_auc_score(labels[is_test], before),
                    "verdict": result.verdict,
                    "fails": ", ".join(failed.unique()),
                }
            )
    return rows


def hippocampus():
    effects = size([noisy, smooth, shaded], [noisy])
    rows = pd.DataFrame([row for effect in effects for row in of_scanner(effect)])
    print(rows.round(2).to_string(index=False))
    fails = (rows["verdict"] == "fail").groupby(rows["model"])
    tell_share("Reliant 3-D networks failed", fails.get_group("relies"), least=1)
    tell_share("Twins failed", fails.get_group("twin"), most=0)


def peak_of_audit(paths):
    """The network takes the whole volume at half its resolution."""
    torch.manual_seed(0)
    network = small_network()
    nn.init.normal_(network[-1].weight, std=30)
    labels = np.arange(len(paths)) % 2
    audit(
        network,
        paths,
        labels,
        transform=lambda own: avg_pool3d(own / 100, 2),
        output="logits",
        progress=False,
    )
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def memory(folder):
    random, start = np.random.default_rng(0), time.perf_counter()
    paths = [folder / f"{number}.nii" for number in range(LARGE_VOLUMES)]
    for path in paths:
        coarse = torch.tensor(random.normal(size=(1, 1, 16, 16, 8)) * random.uniform(50, 300))
        values = interpolate(coarse.float(), scale_factor=ENLARGEMENT, mode="trilinear")[0, 0]
        nibabel.Nifti1Image(values.numpy().astype(np.int16), np.eye(4)).to_filename(path)
    peak = in_a_new_process(peak_of_audit, paths)
    tell("GB for 200 volumes of 256x256x128", peak, most=3, form=".1f")
    tell("Minutes for them", (time.perf_counter() - start) / 60, form=".0f")


def melanoma():
    """The head tells melanoma from nevi. Only embeddings, labels and lesions are given."""
    (collection,) = (own for own in sources.DEVELOPMENT if own.name == "melanoma")
    head, test = collection.model("dinov2", False)[1], collection.test
    vectors = np.array(sources.embeddings("skin", "dinov2"))
    given = head, vectors[test.index], test["label"].to_numpy(), None, test["group_id"].to_numpy()
    result, is_molemax = audit(*given, threshold=0.5, progress=False), test["source"] == "molemax"
    members = result.tables["members"].groupby("candidate")["member"]
    agreements = members.agg(lambda own: abs((own == is_molemax.to_numpy()).mean() - 0.5) + 0.5)
    print(
        result,
        result.tables["candidates"]
        .set_index("candidate")[["share", "value", "is_suspect", "nuisance"]]
        .join(agreements),
        sep="\n",
    )
    fixed = repair(*given, threshold=0.5, progress=False)
    eligible = collection.eligible
    seen = test["group_id"].drop(test.index[fixed.tables["cases"]["sample_id"].astype(int)])
    trained_on = collection.samples.query("split == 'train'")["group_id"]
    unseen = eligible[~eligible["group_id"].isin([*seen, *trained_on])]
    unseen = unseen.assign(source=unseen["source"] == "molemax")
    gaps = []
    for model, threshold in ((head, 0.5), (fixed.model, fixed.threshold)):
        scores = model(torch.tensor(vectors[unseen.index])).softmax(dim=1)[:, 1].detach().numpy()
        gaps.append(true_difference(unseen, scores >= threshold))
        others = roc_auc_score(unseen["label"][~unseen["source"]], scores[~unseen["source"]])
        print(f"MoleMax's gap is {gaps[-1]:.2f}, and the AUC in the other sources {others:.3f}.")
    tell("Best candidate's agreement with MoleMax", agreements.max(), least=0.9, form=".0%")
    tell("MoleMax's gap left by a repair", gaps[1], of=gaps[0], most=0.5)


def seconds_of_audit(count):
    random, labels = np.random.default_rng(0), np.arange(count) % 2
    vectors, site = random.standard_normal((count, 768), np.float32), random.integers(4, size=count)
    vectors[:, :64] += 0.25 * labels[:, None]
    vectors[:, 64:128] += site[:, None] == 0
    head = nn.Linear(768, 1)
    head.weight.data = torch.tensor(np.repeat([0.25, 0.02, 0], [64, 64, 640])[None]).float()
    head.bias.data, start = torch.tensor([-2.3]), time.process_time()
    result = audit(head, vectors, labels, {"site": site}, np.arange(count) // 2, progress=False)
    assert "site" in set(result.tables["candidates"]["mirrors"])
    return time.process_time() - start


def million():
    seconds = in_a_new_process(seconds_of_audit, EMBEDDINGS)
    tell("CPU seconds for a million embeddings", seconds, most=120, form=".0f")


if __name__ == "__main__":
    main(hippocampus, memory, melanoma, million)
