"""How near is the estimate for a site without labels, and does its range hold the truth?

python benchmarks/new_site.py [scanners | prevalences | labels | cost] [--development]

It needs SHORTCUT_AUDIT_DATA. Half of the patients are for development, and half are reported.
"""

import argparse
import subprocess
import sys
from itertools import product

import numpy as np
import pandas as pd
from forecasting import data
from measuring import tell
from moved import at_prevalence, shifts

from shortcut_audit.api import estimate_performance
from shortcut_audit.core.seeds import seed_for

RATES = ["sensitivity", "specificity"]
BASELINES = ["no_change", "cbpe", "cm_atc", "alignment", "alignment_at_home"]
PAIRS = [("breast-A", f"breast-{name}") for name in ("A-updated", "B", "C")]
PAIRS.append(("camelyon-home", "camelyon-new"))
MILLION = """
import sys, time
import numpy as np, pandas as pd
from shortcut_audit.api import estimate_performance
random = np.random.default_rng(0)
y = random.random(1_000_000) < 0.1
home = pd.DataFrame({"y": y, "p": 1 / (1 + np.exp(1 - 2 * y - random.normal(size=len(y))))})
estimate_performance(home, home[["p"]] ** 0.8, "y", "p", 0.5, 0.1)
assert "torch" not in sys.modules
print(time.process_time())
"""


def published(name):
    table = pd.read_csv(data("site-predictions") / f"{name}.csv.gz")
    columns = {"y": table.iloc[:, 0].astype(int), "p": table["pred1"], "group_id": table["id"]}
    return pd.DataFrame(columns)


def equal_rates(home):
    """The threshold at which the sensitivity equals the specificity."""
    positives, negatives = (np.sort(home["p"][home["y"] == y]) for y in (1, 0))
    missed, rejected = (np.searchsorted(s, positives) / len(s) for s in (positives, negatives))
    return float(positives[np.abs(1 - missed - rejected).argmin()])


def compared(home, site, prevalence, **options):
    """Each method's rates beside the true ones."""
    threshold = equal_rates(home)
    given = home, site.drop(columns="y"), "y", "p", threshold, prevalence
    rows = estimate_performance(*given, group="group_id", **options).summary
    right = ((site["p"] >= threshold) == site["y"]).groupby(site["y"]).mean()
    rows = rows[rows["metric"].isin(RATES) & (rows["method"] != "home")]
    truth = rows["metric"].map(dict(zip(RATES, right[[1, 0]], strict=True))).astype(float)
    return rows.assign(
        bias=rows["value"] - truth,
        error=(rows["value"] - truth).abs(),
        holds=(rows["low"] - 1e-9 <= truth) & (truth <= rows["high"] + 1e-9),
        width=rows["high"] - rows["low"],
    )


def shown(title, runs):
    columns = ["error", "bias", "holds", "width"]
    runs = [run for run in runs if len(run)]
    means = pd.concat(runs).groupby(["metric", "method"])[columns].mean()
    print(f"\n{title}, {len(runs)} runs\n{means.round(3)}")
    return means


def scanners(is_development):
    pairs = [[published(name) for name in pair] for pair in PAIRS]
    halves = [
        [rows[rows["group_id"].astype(str).map(seed_for) % 2 == is_development] for rows in pair]
        for pair in pairs
    ]
    for title, sites in [("Half of the patients", halves), ("All", pairs)][: 2 - is_development]:
        errors = shown(title, [compared(*pair, pair[1]["y"].mean()) for pair in sites])["error"]
    hits, rejections = (100 * errors[rate, "estimate"] for rate in RATES)
    is_near = tell("The error in sensitivity, in points", hits, most=3)
    return tell("The error in specificity, in points", rejections, most=1) and is_near


def prevalences(is_development):
    cases = [
        (home, at_prevalence(site, factor * home["y"].mean(), seed_for(name) % 2**32))
        for (name, home, site), factor in product(shifts(is_development), (0.25, 0.5, 1, 2))
    ]
    shown("Unknown prevalence", [compared(home, site, None) for home, site in cases])
    means = shown("Given prevalence", [compared(*case, case[1]["y"].mean()) for case in cases])
    both = means.groupby("method").mean()
    lead = both["error"]["estimate"] / both["error"][BASELINES].min()
    return all(
        [
            tell("Ranges that hold the truth", both["holds"]["estimate"], least=0.85),
            tell("Their mean width", both["width"]["estimate"], most=0.25),
            tell("The error, in the best baseline's", lead, most=1),
        ]
    )


def labels(is_development):
    """Labels as many images as the worklist asks for, with several seeds."""
    runs = []
    for pair, seed in product(PAIRS, range(50 * is_development, 50 * is_development + 25)):
        home, site = map(published, pair)
        given = home, site[["p", "group_id"]], "y", "p", equal_rates(home), site["y"].mean()
        tables = estimate_performance(*given, group="group_id", seed=seed).tables
        needed = tables["changes"]["needed"].iloc[0]
        known = site["y"][tables["worklist"]["sample_id"][:needed].tolist()]
        rows = compared(home, site, site["y"].mean(), labels=known, seed=seed)
        runs.append(rows.query("method == 'estimate'").assign(site=pair[1], needed=needed))
    columns = ["needed", "error", "bias", "holds", "width"]
    print(pd.concat(runs).groupby(["metric", "site"])[columns].mean().round(3))
    return tell("Intervals that hold the truth", pd.concat(runs)["holds"].mean(), least=0.9)


def cost(is_development):
    seconds = float(subprocess.check_output([sys.executable, "-c", MILLION]))
    return tell("CPU seconds for a million scores at each site, with the imports", seconds, most=10)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (scanners, prevalences, labels, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts)
    parser.add_argument("--development", action="store_true")
    chosen = parser.parse_args()
    met = [parts[name](chosen.development) for name in ([chosen.part] if chosen.part else parts)]
    sys.exit(not all(met))
