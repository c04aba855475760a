"""How often is the verdict right? Draws simulated models and test sets with a known truth.

    python benchmarks/verdicts.py [--seed 2]

A model's evidence for a class is its signal plus normal noise, part of which a patient's images
share. A fault is at the first site, and from two to four times its limit. The audit is also given
sex and age, which play no part. The test sets of situations.py are drawn beside these.
"""

from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product

import numpy as np
import pandas as pd
from measuring import main, size, tell, tell_share
from scipy.optimize import brentq
from scipy.special import softmax
from situations import SITUATIONS, five_patients, twelve_sites, varying_sites
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from shortcut_audit.api import audit_predictions
from shortcut_audit.core.limits import Limits

LIMITS = Limits()
# What each fault moves, and the limit of that.
GAPS = {
    "misses": ("sensitivity", LIMITS.subgroup),
    "false alarms": ("specificity", LIMITS.subgroup),
    "shifted scores": ("difference", LIMITS.reliance),
    "less signal": ("auc", LIMITS.auc_gap),
}
# These hold everywhere, and leave at most half of what the limit asks beyond chance.
MINIMA = {"a class ignored": ("sensitivity", 0, LIMITS.rate), "weak": ("auc", 0.5, LIMITS.auc)}
CHOICES = {
    "images": [500, 1500, 4000, 4000, 4000, 12000],
    "prevalence": [0.1, 0.2, 0.3, 0.5],
    "sites": [2, 3, 4, 6],
    "classes": [2, 2, 3, 4],
    "per_patient": [1, 1, 2, 4],
    "declared": [True, False],
}
# Too few cases at a site to show much. Here only a wrong verdict counts.
SPARSE = CHOICES | {"prevalence": [0.02, 0.05], "sites": [6, 12, 20], "classes": [2]}
SHARED_NOISE = 0.3  # The share of its variance that a patient's images have in common.
POPULATION = size(100_000, 5000)  # The draws that the truth is taken from.
ORDINARY_SETS = size(600, 2)
SPARSE_SETS = size(150, 1)
UNUSUAL_SETS = size(60, 1)  # Of each situation, with its fault and without.
TWELVE_SITE_SETS = size(300, 1)  # Showing a share of 1% takes more draws.
COVERAGE_SETS = size(200, 1)
MODELS = ("fair", "faulty")


@dataclass(frozen=True)
class Situation:
    fault: str
    images: int
    prevalence: float
    sites: int
    classes: int
    per_patient: int
    declared: bool
    signal: float
    strength: float = 0

    def labels(self, count, random):
        shares = np.full(self.classes, (1 - self.prevalence) / (self.classes - 1))
        shares[1] = self.prevalence
        return random.choice(self.classes, count, p=shares)

    def probabilities(self, labels, noise, at_first):
        members = np.eye(self.classes)[labels]
        evidence = self.signal * members + noise
        amount = self.strength * (1 if self.fault in MINIMA else at_first)
        evidence[:, 1] += amount * {
            "misses": -members[:, 1],
            "false alarms": 1 - members[:, 1],
            "shifted scores": 1,
            "a class ignored": -1,
        }.get(self.fault, 0)
        if self.fault in ("less signal", "weak"):
            evidence -= (amount * members.T).T
        prior = np.log([1 - self.prevalence, self.prevalence]) if self.classes == 2 else 0
        return softmax(self.signal * evidence + prior, axis=1)

    def truth(self, at_first, threshold=None):
        """For the second class. By default, at the threshold where a fair model errs alike."""
        labels, noise = self._population
        scores, positive = self.probabilities(labels, noise, at_first), labels == 1
        flagged = scores.argmax(axis=1) == 1
        if self.classes == 2:
            flagged = scores[:, 1] >= (threshold or self.prevalence)
        hit, alarm = flagged[positive].mean(), flagged[~positive].mean()
        rates = {"sensitivity": hit, "specificity": 1 - alarm, "difference": (hit + alarm) / 2}
        return rates | {"auc": roc_auc_score(positive, scores[:, 1])}

    def frame(self, random):
        count = self.images // self.per_patient
        patients = np.arange(count).repeat(self.per_patient)
        labels, sites = self.labels(count, random), random.integers(self.sites, size=count)
        shared, own = (random.normal(size=(n, self.classes)) for n in (count, len(patients)))
        noise = SHARED_NOISE**0.5 * shared[patients] + (1 - SHARED_NOISE) ** 0.5 * own
        scores = self.probabilities(labels[patients], noise, sites[patients] == 0)
        people = {"y": labels, "site": sites, "sex": random.choice(["F", "M"], count)}
        people["age"] = random.integers(20, 90, count)
        table = pd.DataFrame(people).iloc[patients].reset_index(names="patient")
        return table.join(pd.DataFrame(scores).add_prefix("p"))

    @cached_property
    def _population(self):
        random = np.random.default_rng(0)
        return self.labels(POPULATION, random), random.normal(size=(POPULATION, self.classes))


def drawn(choices, random):
    fault = "none" if random.random() < 0.4 else random.choice([*GAPS, *MINIMA])
    chosen = {name: random.choice(values).item() for name, values in choices.items()}
    chosen["declared"] |= fault == "a class ignored"
    fair = Situation(fault, **chosen, signal=random.uniform(1, 1.8) + 0.3 * (chosen["classes"] > 2))
    if fault == "none":
        return fair
    metric, *bounds = (GAPS | MINIMA)[fault]
    usual = fair.truth(False)[metric]
    if fault in GAPS:
        wanted = random.uniform(2, 4) * bounds[0]
    else:
        wanted = usual - bounds[0] - random.uniform(0.05, 0.5) * (bounds[1] - bounds[0])

    def shortfall(strength):
        return abs(replace(fair, strength=strength).truth(True)[metric] - usual) - wanted

    return replace(fair, strength=brentq(shortfall, 0, 8, xtol=0.002))


def covered(situation, summary):
    """Whether each site's intervals hold the truth, by metric."""
    rows = summary.query("attribute == 'site' and other_attribute.isna()").dropna(subset="low")
    rows = rows[rows["class_name"].fillna("1" if situation.classes == 2 else "") == "1"]
    held = {}
    for threshold, own in rows.groupby(rows["threshold"].fillna(0)):
        first, other = (situation.truth(at_first, threshold) for at_first in (True, False))
        for row in own[own["metric"].str.removesuffix("_gap").isin(first)].itertuples():
            name = row.metric.removesuffix("_gap")
            true = (first if row.level == "0" else other)[name]
            if row.metric not in ("sensitivity", "specificity", "auc"):
                share = 0 if row.level == "0" else 1 / (situation.sites - 1)
                true -= share * first[name] + (1 - share) * other[name]
            held.setdefault(row.metric, []).append(row.low <= true <= row.high)
    return {metric: np.mean(own) for metric, own in held.items()}


def trial(sparse, seed, number):
    threadpool_limits(1)
    random = np.random.default_rng([seed, sparse, number])
    situation = drawn(SPARSE if sparse else CHOICES, random)
    frame, binary = situation.frame(random), situation.classes == 2
    result = audit_predictions(
        frame,
        label="y",
        scores="p1" if binary else list(frame.filter(regex=r"^p\d")),
        attributes=["site", "sex", "age"],
        group="patient",
        threshold=situation.prevalence if binary and situation.declared else None,
    )
    facts = {name: getattr(situation, name) for name in ("fault", *CHOICES)}
    facts["model"] = MODELS[situation.fault != "none"]
    return facts | {"verdict": result.verdict} | covered(situation, result.summary)


def unusual_trial(draw, is_faulty, seed, number):
    threadpool_limits(1)
    random = np.random.default_rng([seed, 2 + SITUATIONS.index(draw), is_faulty, number])
    table, options = draw(random, is_faulty)
    options = {"attributes": ["site", "sex", "age"], "group": "patient", "threshold": 0.5} | options
    verdict = audit_predictions(table, "y", "p", **options).verdict
    return {"situation": draw.__name__, "model": MODELS[is_faulty], "verdict": verdict}


def coverage_trial(seed, number):
    threadpool_limits(1)
    random = np.random.default_rng([seed, 100, number])
    (few, rate), (many, further) = five_patients(random), varying_sites(random)
    rows, spread = (
        audit_predictions(table, "y", "p", "site", "patient", 0.5).summary.dropna(subset="low")
        for table in (few, many)
    )
    rates = rows[rows["level"].notna() & rows["metric"].isin(["sensitivity", "specificity"])]
    gaps = rows[rows["metric"].isin(["sensitivity_gap", "specificity_gap"])]
    ends = spread.drop_duplicates("metric").set_index("metric")[["low", "high"]].T
    return {
        "rates of five patients": ((rates["low"] <= rate) & (rate <= rates["high"])).mean(),
        "their gaps": ((gaps["low"] <= 0) & (gaps["high"] >= 0)).mean(),
        "the spread": pd.Series([further.std()]).between(*ends["sensitivity_spread"]).mean(),
        "a further site": pd.Series(further).between(*ends["further_sensitivity"]).mean(),
    }


def shares(trials, by):
    table = pd.crosstab([trials[name] for name in by], trials["verdict"], normalize="index")
    return table.assign(situations=trials.groupby(by).size()).round(3).to_string()


def show(trials):
    middling = trials[trials["images"] == 4000]
    print(shares(trials, ["model"]), shares(trials, ["model", "images"]), sep="\n\n")
    for name in ("fault", "prevalence", "sites", "per_patient"):
        print("\nAt 4,000 images:", shares(middling, ["model", name]), sep="\n")
    print("\nIntervals that hold the truth:")
    print(trials.drop(columns=["model", "verdict", "fault", *CHOICES]).mean().round(3).to_string())


def got(trials, model, verdict):
    return trials.loc[trials["model"] == model, "verdict"] == verdict


def measure(seed=2):
    with ProcessPoolExecutor(size(None, 1)) as pool:

        def run(work, *choices):
            return pd.DataFrame(pool.map(work, *zip(*product(*choices), strict=True)))

        ordinary = run(trial, [False], [seed], range(ORDINARY_SETS))
        sparse = run(trial, [True], [seed], range(SPARSE_SETS))
        unusual = run(
            unusual_trial, SITUATIONS, size([False, True], [True]), [seed], range(UNUSUAL_SETS)
        )
        sites = run(unusual_trial, [twelve_sites], [False, True], [seed], range(TWELVE_SITE_SETS))
        held = run(coverage_trial, [seed], range(COVERAGE_SETS)).mean()
    for title, trials in (
        ("Ordinary test sets", ordinary),
        ("Rare findings at many sites", sparse),
    ):
        print(f"\n== {title}")
        show(trials)
    print("\n== Further situations", shares(unusual, ["situation", "model"]), sep="\n")
    print("\n== Twelve sites", shares(sites, ["model"]), sep="\n")
    print("\nIntervals that hold the truth:", held.round(3).to_string(), sep="\n")
    everything = pd.concat([ordinary, sparse, unusual])
    small, middling = (ordinary[ordinary["images"] == count] for count in (500, 4000))
    with_children = unusual.query("situation == 'children'")
    tell_share("Faulty models passed", got(everything, "faulty", "pass"), most=0.01)
    tell_share("Fair models failed", got(everything, "fair", "fail"), most=0.03)
    tell_percent = partial(tell, form=".0%")
    tell_percent("Fair models passed on 500 images", got(small, "fair", "pass").mean())
    tell_percent("On 4,000 images", got(middling, "fair", "pass").mean(), least=0.85)
    tell_percent("At 12 small sites", got(sites, "fair", "pass").mean(), least=0.5)
    tell_percent("Faulty models passed there", got(sites, "faulty", "pass").mean(), most=0.01)
    tell_percent("Gaps among 100 children passed", got(with_children, "faulty", "pass").mean())
    tell_percent("Coverage with five patients a site", held["rates of five patients"], least=0.93)


if __name__ == "__main__":
    main(measure)
