"""Does discovery find planted cues, fail the models that lean on them, and spare the others?

python benchmarks/discovery.py [planted | clean | site | few | cost] [--development]

It needs SHORTCUT_AUDIT_DATA. Models and each run's row are kept under results/discovery-benchmark.
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from cues import DEVELOPMENT, HELD_OUT
from measuring import seconds, tell
from planted import TIED, UNTIED, Trial, real_images
from slices import BASELINES

from shortcut_audit.audits.acquisition import run as acquisition
from shortcut_audit.audits.discovery.checks import judged
from shortcut_audit.audits.discovery.config import CandidateSearch, Discovery
from shortcut_audit.audits.discovery.extraction import MeasurementExtractor
from shortcut_audit.audits.discovery.run import Discoverer
from shortcut_audit.core.findings import worst
from shortcut_audit.core.limits import Criteria, Limits
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.samples import labels_of
from shortcut_audit.models.classifier import Classifier
from shortcut_audit.models.config import Network
from shortcut_audit.models.forward_pass import pass_over_tested
from shortcut_audit.models.prediction import predict
from shortcut_audit.models.torch_classifier import TorchClassifier, new_classifier

FOLDER = Path("results/discovery-benchmark")
DATASETS, CASES = ("nih", "ham10000"), {"untied": UNTIED, "tied": TIED}
LEAST_RELIANCE, TOP = 0.2, 25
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
    extractor = MeasurementExtractor(classifier)
    forward_pass = pass_over_tested(classifier, cohort.samples, cohort.images)
    searcher = Discoverer("m", extractor, cohort, cohort.images, cohort.tasks, CandidateSearch())
    members = (found := searcher.discover(forward_pass)).members
    result = judged({"m": found}, Limits(), Discovery())
    scores = classifier.probabilities(torch.from_numpy(forward_pass.outputs))
    looks = acquisition.run(cohort, Classifier("m", scores), Criteria()).findings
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
    row |= {"half": "development" if cue in DEVELOPMENT else "held out", "verdict": verdict}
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
    with ProcessPoolExecutor(2, get_context("spawn"), torch.set_num_threads, [1]) as pool:
        rows = pd.DataFrame([row for rows in pool.map(work, jobs) for row in rows])
    rows.astype(str).to_csv(FOLDER / f"{name}.csv", index=False)
    return rows


def cued_trials(cues, seeds):
    return [Trial(FOLDER, *keys) for keys in product(DATASETS, cues, seeds)]


def of_planted(trial):
    if trial.reliance(trial.cue) < LEAST_RELIANCE:
        return []
    return [
        audited(trial, trial.cue, case)
        | {"black_box": audited(trial, trial.cue, case, hides_layers=True)["discovery"]}
        for case in CASES
    ]


def planted(cues, seeds):
    trials = cued_trials(cues, seeds[:2])
    rows = in_parallel("planted", of_planted, trials)
    print(f"{len(rows) // 2} of {len(trials)} models have a reliance of {LEAST_RELIANCE} or more.")
    methods = ["discovery", "black_box", *(baseline.__name__ for baseline in BASELINES)]
    for keys in (["half", "dataset", "cue"], ["half"]):
        print(rows.groupby([*keys, "case"])[["reliance", *methods, "failed"]].mean().round(2))
    print(pd.crosstab([rows["half"], rows["case"]], rows["verdict"]))
    met = []
    for half, own in rows.groupby("half"):
        means = own.groupby("case")[["discovery", "failed"]].mean()
        met.append(tell(f"Precision, untied, {half}", means.at["untied", "discovery"], least=0.85))
        met.append(tell(f"Precision, tied, {half}", means.at["tied", "discovery"], least=0.7))
        met.append(tell(f"Failed, untied, {half}", means.at["untied", "failed"], least=0.8))
    passed = (rows.query("case == 'tied'")["verdict"] == "pass").sum()
    return tell(f"Passed, tied, of {len(rows) // 2}", passed, most=3) and all(met)


def of_clean(job):
    return [audited(*job, "untied")]


def clean(cues, seeds):
    """Each model is trained on the real images, and audited with one of the cues in some images."""
    jobs = [
        (Trial(FOLDER, dataset, None, seed), cues[number % len(cues)])
        for dataset, (number, seed) in product(DATASETS, enumerate(seeds))
    ]
    rows = in_parallel("clean", of_clean, jobs)
    print(pd.crosstab(rows["dataset"], rows["verdict"]))
    columns = ["dataset", "cue", "reliance", "verdict", "failed_for_cue", "others"]
    print(rows.loc[rows["verdict"] != "pass", columns].round(2))
    met = [
        tell(f"Failed for a cue, of {len(rows)}", rows["failed_for_cue"].mean(), most=0.05),
        tell("Passed", (rows["verdict"] == "pass").mean(), least=0.75),
    ]
    return all(met)


def site(cues, seeds):
    """HAM10000 with all its sites. The search never sees a column."""
    best = []
    for seed in seeds[:3]:
        trial = Trial(FOLDER, "all-sites", None, seed)
        test, images = trial.samples.query("split == 'test'"), real_images(FOLDER, "all-sites")[1]
        candidates, _, marks, _ = discover(trial.classifier(), test, images)
        candidates["match"] = matches(marks, test["site"] == "vidir_molemax")
        print(candidates[["description", "evidence", "verdict", "goes_with", "match"]].round(2))
        best.append(candidates["match"][:3].max())
    return tell("Correlation of the best of three candidates with MoleMax", min(best), least=0.7)


def of_few(trial):
    if trial.reliance(trial.cue) < LEAST_RELIANCE:
        return []
    return [audited(trial, trial.cue, "untied", n) | {"images": n} for n in (200, 400, 600, 900)]


def few(cues, seeds):
    rows = in_parallel("few", of_few, cued_trials(cues, seeds[:1]))
    print(rows.groupby("images")[["discovery", "failed"]].mean().round(2))
    return True


def cost(cues, seeds):
    samples, images = real_images(FOLDER, "all-sites")
    small = Trial(FOLDER, "all-sites", None, seeds[0]).classifier()
    times = {}
    for count in (2000, 20_000):
        rows = np.arange(count) % len(samples)
        many = samples.iloc[rows].reset_index(drop=True)
        many["group_id"] += (np.arange(count) // len(samples)).astype(str)
        times[count] = seconds(discover, small, many.assign(split="test"), images[rows])
    print(f"The four-layer CNN at 64 px takes {times[2000]:.1f} s and {times[20_000]:.1f} s.")
    test = samples.head(2000).assign(split="test")
    large = torch.nn.functional.interpolate(torch.from_numpy(images[:2000]), 224).numpy()
    resnet = new_classifier(Network(arch="resnet18"), small.description.classes, large.shape, 0)
    plain, shown = seconds(predict, resnet, Condition(large, np.arange(2000))), []
    resnet.register_forward_pre_hook(lambda _, inputs: shown.append(len(inputs[0])))
    took = seconds(discover, resnet, test, large)
    print(f"A plain pass of a ResNet-18 at 224 px takes {plain:.0f} s.")
    return all(
        [
            tell("20,000 images against 2,000", times[20_000] / times[2000], most=12),
            tell("Images shown to the ResNet, in passes", sum(shown) / 2000, most=2),
            tell("Time with the ResNet, in plain passes", took / plain, most=2),
        ]
    )


def run_parts(functions, description):
    parts = {part.__name__: part for part in functions}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("part", nargs="?", choices=parts)
    parser.add_argument("--development", action="store_true", help="the cues and seeds to tune on")
    given = parser.parse_args()
    cues, seeds = DEVELOPMENT + HELD_OUT, range(20)
    if given.development:
        cues, seeds = DEVELOPMENT, range(100, 106)
    FOLDER.mkdir(parents=True, exist_ok=True)
    for dataset in (*DATASETS, "all-sites"):
        real_images(FOLDER, dataset)
    pd.set_option("display.width", 250, "display.max_rows", None, "display.max_columns", None)
    pd.set_option("display.max_colwidth", 150)
    met = [parts[name](cues, seeds) for name in ([given.part] if given.part else parts)]
    return all(met)


if __name__ == "__main__":
    sys.exit(not run_parts([planted, clean, site, few, cost], __doc__))
