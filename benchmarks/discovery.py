"""Does discovery find planted cues, fail the models that lean on them, and spare the others?

python benchmarks/discovery.py [planted | clean | site | few | cost] [--development]

It needs SHORTCUT_AUDIT_DATA. Models and each run's row are kept under results/discovery-benchmark.
With --development, it takes the cues and seeds that the method was tuned on.
"""

from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from cues import DEVELOPMENT, HELD_OUT
from measuring import PROCESSES, counted, main, seconds, size, table, tell, tell_share
from planted import TIED, UNTIED, Trial, real_images
from slices import BASELINES
from torch.nn.functional import interpolate

from shortcut_audit.audits.acquisition import run as acquisition
from shortcut_audit.audits.discovery import run as discovery
from shortcut_audit.audits.discovery.checks import judged
from shortcut_audit.audits.discovery.config import CandidateSearch, Discovery
from shortcut_audit.audits.discovery.extraction import MeasurementExtractor
from shortcut_audit.core.findings import worst
from shortcut_audit.core.limits import Criteria, Limits
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.samples import labels_of
from shortcut_audit.models.config import Network
from shortcut_audit.models.forward_pass import NetworkClassifier, pass_over_tested
from shortcut_audit.models.prediction import predict
from shortcut_audit.models.torch_classifier import TorchClassifier, new_classifier

FOLDER = Path("results/discovery-benchmark")
DATASETS = size(["nih", "ham10000"], ["all-sites"])
CASES = {"untied": UNTIED, "tied": TIED}
# A model that relies less on its cue has nothing to be found. A tiny one is audited anyway.
LEAST_RELIANCE = size(0.2, -1)
TOP = 25  # The negatives of a candidate that a reader would look at.
FEW_IMAGES = size([200, 400, 600, 900], [250])
# The numbers of images that are timed. The ResNet gets the first.
TIMED = size([2000, 20_000], [250, 300])
RESNET_SIDE = size(224, 32)
# The methods in the table. The other baselines are only printed.
TITLES = {
    "discovery": "**Discovery**",
    "black_box": "Black box",
    "confident_errors": "Confident errors",
    "domino": "Domino",
    "mixture": "Gaussian mixture",
}
# A candidate counts as a cue or a site if its members correlate with that by this much.
MATCHES = 0.3


class BlackBox(TorchClassifier):
    """Hides a classifier's layers, as a remote service would."""

    def forward(self, images):
        with torch.utils._python_dispatch._disable_current_modes():
            return super().forward(images)


def discover(classifier, samples, images):
    """The candidates with their verdicts, scores and members, and the model's verdict.

    That verdict includes the acquisition check's.
    """
    cohort = Cohort(samples.reset_index(drop=True), images[samples.index])
    forward_pass = pass_over_tested(classifier, cohort.samples, cohort.images)
    scores = classifier.probabilities(torch.from_numpy(forward_pass.outputs))
    scored = NetworkClassifier(
        "m", scores, network=classifier, images=cohort.images, forward_pass=forward_pass
    )
    members = (found := discovery.run(cohort, scored, CandidateSearch())).members
    result = judged({"m": found}, Limits(), Discovery())
    looks = acquisition.run(cohort, scored, Criteria()).findings
    verdicts = result.findings.dropna(subset="subject").set_index("subject")["verdict"]
    candidates = found.candidates.assign(verdict=found.candidates["candidate"].map(verdicts))
    scores, marks = (members[n].to_numpy().reshape(-1, len(samples)) for n in ("score", "member"))
    return candidates, scores, marks, worst([result.verdict, *looks["verdict"]])


def precision(scores, carries, labels):
    """The share of the top negatives that carry the cue, for the best of three candidates."""
    negatives = np.flatnonzero(labels == 0)
    return max(carries[negatives[np.argsort(-own[negatives])[:TOP]]].mean() for own in scores[:3])


def matches(marks, truth):
    return np.array([abs(np.corrcoef(own, truth)[0, 1]) for own in marks])


def audited(trial, cue, case, count=None, hides_layers=False):
    images, carries = trial.mixed(cue, CASES[case], "audit")
    test, classifier = trial.samples.query("split == 'test'"), trial.classifier()
    if count:
        test = test.sort_values("group_id").head(count).sort_index()
    if hides_layers:
        classifier = BlackBox(classifier.network, classifier.description).eval()
    candidates, scores, marks, verdict = discover(classifier, test, images)
    carries, labels = carries[test.index], labels_of(test)
    is_cue, failed = matches(marks, carries) >= MATCHES, candidates["verdict"] == "fail"
    row = {"dataset": trial.dataset, "cue": cue.__name__, "seed": trial.seed, "case": case}
    row |= {"half": "development" if cue in DEVELOPMENT else "held-out", "verdict": verdict}
    row |= {"reliance": trial.reliance(cue), "discovery": precision(scores, carries, labels)}
    row |= {"failed": verdict == "fail", "failed_for_cue": (failed & is_cue).any()}
    row |= {"first": candidates["description"].iloc[0]}
    others = candidates[candidates["verdict"].notna() & ~is_cue]
    row["others"] = others[["verdict", "description", "goes_with"]].to_numpy().tolist()
    if trial.cue and not count and not hides_layers:
        measured = MeasurementExtractor(classifier)(Condition(images, test.index.to_numpy()))
        row |= {f.__name__: precision(f(measured, labels), carries, labels) for f in BASELINES}
    return row


def in_parallel(name, work, jobs):
    FOLDER.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(size(2, 1), PROCESSES, torch.set_num_threads, [1]) as pool:
        rows = pd.DataFrame([row for rows in pool.map(work, jobs) for row in rows])
    rows.astype(str).to_csv(FOLDER / f"{name}.csv", index=False)
    return rows


def cues_of(development):
    return (
        DEVELOPMENT if development else size(DEVELOPMENT + HELD_OUT, [DEVELOPMENT[0], HELD_OUT[0]])
    )


def seeds_of(development):
    return range(100, 106) if development else range(size(20, 1))


def decoded_datasets():
    """Decodes them now, since two workers would otherwise both start to."""
    for dataset in DATASETS:
        real_images(FOLDER, dataset)
    return DATASETS


def cued_trials(development, seeds):
    keys = product(decoded_datasets(), cues_of(development), seeds_of(development)[:seeds])
    return [Trial(FOLDER, *own) for own in keys]


def clean_trials(development):
    """Each model is trained on the real images, and comes with a cue for its audit."""
    cues = cues_of(development)
    return [
        (Trial(FOLDER, dataset, None, seed), cues[number % len(cues)])
        for dataset, (number, seed) in product(decoded_datasets(), enumerate(seeds_of(development)))
    ]


def of_planted(trial):
    if trial.reliance(trial.cue) < LEAST_RELIANCE:
        return []
    return [
        audited(trial, trial.cue, case)
        | {"black_box": audited(trial, trial.cue, case, hides_layers=True)["discovery"]}
        for case in CASES
    ]


def planted(development=False):
    trials = cued_trials(development, seeds=2)
    rows = in_parallel("planted", of_planted, trials)
    print(f"{len(rows) // 2} of {len(trials)} models have a reliance of {LEAST_RELIANCE} or more.")
    methods = ["discovery", "black_box", *(baseline.__name__ for baseline in BASELINES)]
    for keys in (["half", "dataset", "cue"], ["half"]):
        print(rows.groupby([*keys, "case"])[["reliance", *methods, "failed"]].mean().round(2))
    groups = rows.groupby(rows["half"].str.capitalize() + ", " + rows["case"], sort=False)
    precisions = groups[list(TITLES)].mean().rename(columns=TITLES)
    table("Precision", precisions.assign(Verdicts=groups["verdict"].agg(counted)).T)
    for half, own in rows.groupby("half"):
        untied, tied = (own[own["case"] == case] for case in CASES)
        tell(f"Precision, untied, {half}", untied["discovery"].mean(), least=0.85)
        tell(f"Precision, tied, {half}", tied["discovery"].mean(), least=0.7)
        tell_share(f"Failed, untied, {half}", untied["failed"], least=0.8)
    passed = rows.query("case == 'tied'")["verdict"] == "pass"
    tell("Passed, tied", passed.sum(), most=3, form=".0f")


def of_clean(job):
    return [audited(*job, "untied")]


def clean(development=False):
    rows = in_parallel("clean", of_clean, clean_trials(development))
    print(pd.crosstab(rows["dataset"], rows["verdict"]))
    columns = ["dataset", "cue", "reliance", "verdict", "failed_for_cue", "others"]
    print(rows.loc[rows["verdict"] != "pass", columns].round(2))
    tell_share("Clean models passed", rows["verdict"] == "pass", least=0.75)
    tell_share("Clean models failed", rows["verdict"] == "fail")
    tell_share("Clean models failed for the cue", rows["failed_for_cue"], most=0.05)


def site(development=False):
    """HAM10000 with all its sites. The search never sees a column."""
    best = []
    for seed in seeds_of(development)[:3]:
        trial = Trial(FOLDER, "all-sites", None, seed)
        test, images = trial.samples.query("split == 'test'"), real_images(FOLDER, "all-sites")[1]
        candidates, _, marks, _ = discover(trial.classifier(), test, images)
        candidates["match"] = matches(marks, test["site"] == "vidir_molemax")
        print(candidates[["description", "evidence", "verdict", "goes_with", "match"]].round(2))
        best.append(candidates["match"][:3].max())
    tell("A candidate's correlation with MoleMax", min(best), least=0.7)


def of_few(trial):
    if trial.reliance(trial.cue) < LEAST_RELIANCE:
        return []
    return [audited(trial, trial.cue, "untied", n) | {"images": n} for n in FEW_IMAGES]


def few(development=False):
    rows = in_parallel("few", of_few, cued_trials(development, seeds=1)[: size(None, 1)])
    means = rows.groupby("images")[["discovery", "failed"]].mean()
    print(means.round(2))
    tell("Untied cues failed on 200 images", means["failed"].iloc[0], form=".0%")
    tell("On 900 images", means["failed"].iloc[-1], form=".0%")


def cost(development=False):
    samples, images = real_images(FOLDER, "all-sites")
    small = Trial(FOLDER, "all-sites", None, seeds_of(development)[0]).classifier()
    times = []
    for count in TIMED:
        rows = np.arange(count) % len(samples)
        many = samples.iloc[rows].reset_index(drop=True)
        many["group_id"] += (np.arange(count) // len(samples)).astype(str)
        times.append(seconds(discover, small, many.assign(split="test"), images[rows]))
    tell("Seconds to search 2,000 images", times[0], form=".0f")
    tell("Seconds to search 20,000 images", times[1], most=12 * times[0], form=".0f")
    test = samples.head(TIMED[0]).assign(split="test")
    large = interpolate(torch.from_numpy(images[: len(test)]), RESNET_SIDE).numpy()
    resnet = new_classifier(Network(arch="resnet18"), small.description.classes, large.shape, 0)
    plain = seconds(predict, resnet, Condition(large, np.arange(len(test))))
    shown = []
    resnet.register_forward_pre_hook(lambda _, inputs: shown.append(len(inputs[0])))
    took = seconds(discover, resnet, test, large)
    print(f"A plain pass of a ResNet-18 at {RESNET_SIDE} px takes {plain:.0f} s.")
    tell("Images shown to the ResNet, in passes", sum(shown) / len(test), most=2)
    tell("Time with the ResNet, in plain passes", took / plain, most=2)


if __name__ == "__main__":
    main(planted, clean, site, few, cost)
