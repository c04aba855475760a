"""Does a repair remove a planted cue's effect, spare a clean model, and stay cheap?

python benchmarks/repair.py [planted | clean | cost] [--development]

It uses the models of discovery.py. Half of the audited patients fit and choose, and half judge.
"""

import sys
from itertools import product

import numpy as np
import pandas as pd
import torch
from discovery import CASES, DATASETS, FOLDER, LEAST_RELIANCE, cued_trials, in_parallel, run_parts
from measuring import seconds, tell
from planted import Trial, cued_images, real_images
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler

from shortcut_audit.audits.discovery.config import CandidateSearch
from shortcut_audit.audits.discovery.extraction import MeasurementExtractor
from shortcut_audit.audits.discovery.run import Discoverer
from shortcut_audit.audits.repair.checks import repair_finding
from shortcut_audit.audits.repair.config import Repair
from shortcut_audit.audits.repair.repair import Repairer, Shortcuts
from shortcut_audit.audits.repair.splits import Splits
from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.limits import Limits
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.discovered import as_attributes
from shortcut_audit.data.samples import labels_of
from shortcut_audit.data.splits import attribute_names
from shortcut_audit.models.config import Network
from shortcut_audit.models.prediction import features_of, predict
from shortcut_audit.models.torch_classifier import new_classifier

WATCHED = ["site", "view", "sex", "age"]


def repair(classifier, images, splits, levels, **settings):
    others = splits.levels([n for n in WATCHED if n in splits.samples])
    given = (
        splits,
        Shortcuts(levels, {}, {}, others),
        Repair(**settings),
        (0.25, 0.25),
        Limits().reliance,
    )
    return Repairer("m-repaired", classifier, images, *given, 0).repair()


def truth(trial, cue, rows, score, threshold):
    """The reliance from toggling the cue, and the AUC where half of each class has it."""
    versions = real_images(FOLDER, trial.dataset)[1], cued_images(FOLDER, trial.dataset, cue)
    without, with_it = (score(Condition(images, rows.index.to_numpy())) for images in versions)
    change = pd.Series(1.0 * (with_it >= threshold) - (without >= threshold))
    labels = labels_of(rows)
    area = roc_auc_score(np.r_[labels, labels], np.r_[without, with_it])
    return {"reliance": abs(change.groupby(labels).mean().mean()), "auc": area}


def scoring(classifier):
    return lambda condition: predict(classifier, condition)[:, 1]


def baseline(classifier, images, pool, erases):
    """A head refitted with balanced cells, after the cue's direction within classes is removed."""
    features = features_of(classifier, Condition(images, pool.index.to_numpy())).numpy()
    scaler = StandardScaler().fit(features)
    table, cells = scaler.transform(features), 2 * labels_of(pool) + (pool["cue"] == "True")
    means = pd.DataFrame(table).groupby(cells.to_numpy()).mean().to_numpy()
    direction = means[1] - means[0] + means[3] - means[2]
    projection = np.eye(len(direction)) - erases * np.outer(direction, direction) / (
        direction @ direction
    )
    weights = len(cells) / 4 / np.bincount(cells)[cells]
    head = LogisticRegression(C=0.1, max_iter=1000).fit(
        table @ projection, labels_of(pool), weights
    )
    return lambda condition: head.predict_proba(
        scaler.transform(features_of(classifier, condition).numpy()) @ projection
    )[:, 1]


def repaired(trial, cue, case, way):
    """`way` is `column`, `fine_tune`, a candidate's name, or `suspects`."""
    images, carries = trial.mixed(cue, CASES[case], "audit")
    samples, classifier = trial.samples.assign(cue=carries.astype(str)), trial.classifier()
    searched, names = None, ["cue"]
    if way not in ("column", "fine_tune"):
        cohort = Cohort(samples.drop(columns=attribute_names(samples)), images)
        given = cohort, images, cohort.tasks, CandidateSearch()
        found = Discoverer("m", MeasurementExtractor(classifier), *given).discover()
        members = found.members
        samples = samples.join(as_attributes(members, samples))
        searched, names = members["sample_id"][~members["held_out"]], [way]
    splits = Splits.of(samples, True, False, searched)
    levels = (
        splits.suspected_levels(found.candidates)[0] if way == "suspects" else splits.levels(names)
    )
    row = {"dataset": trial.dataset, "cue": cue.__name__, "seed": trial.seed, "case": case}
    before = truth(trial, cue, splits.test, scoring(classifier), 0.5)
    row |= {f"{name}_before": value for name, value in before.items()}
    others = {"baseline refit": False, "baseline erase": True} if way == "column" else {}
    rows = [
        row
        | {"way": name}
        | truth(
            trial, cue, splits.test, baseline(classifier, images, splits.development, erases), 0.5
        )
        for name, erases in others.items()
    ]
    try:
        methods = {"methods": ["fine_tune", "group_dro"]} if way == "fine_tune" else {}
        results = repair(classifier, images, splits, levels, **methods)
    except AuditError:
        return [*rows, row | before | {"way": way, "method": "refused"}]
    after = truth(trial, cue, splits.test, scoring(classifier), results.recipe.threshold)
    told = {
        "method": results.recipe.method,
        "verdict": repair_finding("m", results, Limits().reliance).verdict,
    }
    return [*rows, row | after | told | {"way": way}]


def of_planted(trial):
    if trial.reliance(trial.cue) < LEAST_RELIANCE:
        return []
    ways = [("tied", "column"), *product(CASES, ["suspects"]), ("tied", "hidden-1")]
    ways += [("tied", "fine_tune")] * (trial.seed % 2 == 0)
    return [row for case, way in ways for row in repaired(trial, trial.cue, case, way)]


def planted(cues, seeds):
    rows = in_parallel("repair-planted", of_planted, cued_trials(cues, seeds[:2]))
    rows = rows.assign(recommended=rows["verdict"] == "pass", gain=rows["auc"] - rows["auc_before"])
    columns = ["reliance_before", "reliance", "auc_before", "auc", "gain", "recommended"]
    means = rows.groupby(["case", "way"])[columns].mean()
    print(means.round(3), pd.crosstab([rows["case"], rows["way"]], rows["method"]), sep="\n")
    left, gains = means["reliance"] / means["reliance_before"], means["gain"]["tied"]
    return all(
        [
            tell("Reliance left, with the column", left["tied", "column"], most=0.2),
            tell("Reliance left, tied, naming hidden-1", left["tied", "hidden-1"], most=0.5),
            tell("AUC gain, in the baseline's", gains["column"] / gains["baseline erase"], least=1),
            *(
                tell(f"Reliance left, {case}, by discovery", left[case, "suspects"], most=0.5)
                for case in CASES
            ),
        ]
    )


def of_clean(job):
    return [row for way in ("column", "suspects") for row in repaired(*job, "tied", way)]


def clean(cues, seeds):
    """Models that were trained without any cue, on images in which one is tied to the label."""
    jobs = [
        (Trial(FOLDER, dataset, None, seed), cues[number % len(cues)])
        for dataset, (number, seed) in product(DATASETS, enumerate(seeds))
    ]
    rows = in_parallel("repair-clean", of_clean, jobs).dropna(subset="method")
    rows = rows[rows["reliance_before"] < Limits().reliance]
    rows["loss"] = rows["auc_before"] - rows["auc"]
    rows["recommended_loss"] = rows["loss"] * (rows["verdict"] == "pass")
    print(rows.groupby("way")[["loss", "recommended_loss"]].agg(["count", "mean", "max"]).round(3))
    print(pd.crosstab([rows["way"], rows["method"]], rows["verdict"].fillna("")))
    return tell(
        "The largest loss of AUC by a recommendation", rows["recommended_loss"].max(), most=0.01
    )


def cost(cues, seeds):
    trial = Trial(FOLDER, "ham10000", cues[0], seeds[0])
    images, carries = trial.mixed(cues[0], CASES["tied"], "audit")
    samples = trial.samples.assign(cue=carries.astype(str), split="test").head(1500)
    large = torch.nn.functional.interpolate(torch.from_numpy(images[:1500]), 224).numpy()
    resnet = new_classifier(Network(arch="resnet18"), ["a", "b"], large.shape, 0)
    everything = Condition(large, np.arange(1500))
    # Its head reads the cue, or no repair would be tried.
    features = features_of(resnet, everything)
    spreads = features.std(dim=0).numpy() + 1e-6
    centred = (features - features.mean(dim=0)).numpy() / spreads
    reading = LogisticRegression(max_iter=1000).fit(centred, carries[:1500]).coef_[0] / spreads
    resnet.head[0].bias.data[1] = resnet.head[0].bias.data[0] - float(
        features.mean(dim=0).numpy() @ reading
    )
    resnet.head[0].weight.data[1] = resnet.head[0].weight.data[0] + torch.tensor(reading).float()
    plain, splits = seconds(predict, resnet, everything), Splits.of(samples, True, False)
    tried = []
    took = seconds(lambda: tried.append(repair(resnet, large, splits, splits.levels(["cue"]))))
    print(f"A plain pass takes {plain:.0f} s. The repair has {len(tried[0].trials) - 1} trials.")
    assert len(tried[0].trials) > 1, "No repair was tried, so its cost is not measured."
    return tell("The default repair of a ResNet-18 at 224 px, in passes", took / plain, most=3)


if __name__ == "__main__":
    sys.exit(not run_parts([planted, clean, cost], __doc__))
