"""How near is the estimate for a site without labels, and does its range hold the truth?

python benchmarks/new_site.py [sites | verdicts | labels | cost]

It needs SHORTCUT_AUDIT_DATA.
"""

import subprocess
import sys
from itertools import product

import pandas as pd
from measuring import main, size, table, tell, tell_share
from moved import VENDORS, at_prevalence, collections, equal_rates, published

from shortcut_audit.api import estimate_performance
from shortcut_audit.audits.alignment import label_free
from shortcut_audit.core.seeds import seed_for

RATES = ["sensitivity", "specificity"]
METHODS = {
    "estimate": "**The estimate**",
    "alignment": "Alignment",
    "cbpe": "CBPE",
    "cm_atc": "CM-ATC",
    "no_change": "No change",
}
# Each column of the table has a title, a measure and a format.
COLUMNS = [
    ("Error", "error", "{:.3f}"),
    ("Coverage", "holds", "{:.0%}"),
    ("Width", "width", "{:.2f}"),
]
# The widths of the range that are tried.
RANKING_ERRORS = size([0.2, 0.25, 0.3, 0.4], [0.3])
# The prevalence that is given, in multiples of the true one.
GUESSES = size([0.5, 1, 1.5, None], [1, None])
WORKLISTS = size(25, 1)  # For each pair, each with a seed of its own.
TIMED_SCORES = size(1_000_000, 2000)
PAIRS = [*(("breast-A", name) for name in VENDORS), ("camelyon-home", "camelyon-new")][
    : size(None, 1)
]
MILLION = f"""
import sys, time
import numpy as np, pandas as pd
from shortcut_audit.api import estimate_performance
random = np.random.default_rng(0)
y = random.random({TIMED_SCORES}) < 0.1
home = pd.DataFrame(dict(y=y, p=1 / (1 + np.exp(1 - 2 * y - random.normal(size=len(y))))))
estimate_performance(home, home[["p"]] ** 0.8, "y", "p", 0.5, 0.1)
assert "torch" not in sys.modules
print(time.process_time())
"""


def pairs():
    return [(name, *pair) for name, listed in collections().items() for pair in listed]


def rates_of(rows, threshold):
    return ((rows["p"] >= threshold) == rows["y"]).groupby(rows["y"]).mean()


def compared(home, site, prevalence, **options):
    """Each method's rates beside the true ones."""
    threshold = equal_rates(home)
    given = home, site.drop(columns="y"), "y", "p", threshold, prevalence
    rows = estimate_performance(*given, group="group_id", **options).summary
    right = rates_of(site, threshold)
    rows = rows[rows["metric"].isin(RATES) & (rows["method"] != "home")]
    truth = rows["metric"].map(dict(zip(RATES, right[[1, 0]], strict=True))).astype(float)
    return rows.assign(
        bias=rows["value"] - truth,
        error=(rows["value"] - truth).abs(),
        holds=(rows["low"] - 1e-9 <= truth) & (truth <= rows["high"] + 1e-9),
        width=rows["high"] - rows["low"],
    )


def of_pair(job):
    """The pair as it is, and with half as many positives. Each width of the range is tried."""
    collection, home, site = job
    for own in (site, at_prevalence(site, site["y"].mean() / 2, 0)):
        for error in RANKING_ERRORS:
            label_free.RANKING_ERROR = error
            rows = compared(home, own, own["y"].mean())
            yield rows.assign(collection=collection, ranking_error=error)


def sites():
    """Each collection gets the narrowest range that holds nine times in ten on the others."""
    shipped, rows = label_free.RANKING_ERROR, pd.concat(map(pd.concat, map(of_pair, pairs())))
    label_free.RANKING_ERROR = shipped
    ours = rows.query("method == 'estimate' and metric == 'sensitivity'")
    holds = ours.pivot_table("holds", "collection", "ranking_error")
    chosen = {
        name: min(holds.columns[holds.drop(name).mean() >= 0.9], default=max(holds))
        for name in holds.index
    }
    print(holds.round(2), f"Chosen without each: {chosen}. Shipped: {shipped}.", sep="\n")
    rows = rows[rows["ranking_error"] == rows["collection"].map(chosen)]
    means = rows.groupby(["metric", "method", "collection"])[["error", "holds", "width"]].mean()
    print(means.query("method in ['estimate', 'alignment']").round(3))
    print((means := means.groupby(["metric", "method"]).mean()).round(3))
    errors = means["error"].groupby("method").mean()
    lead, held = errors["estimate"] / errors["alignment"], means["holds"][:, "estimate"].min()
    rates = means.loc["sensitivity"], means.loc["specificity"]
    cells = {
        title: rates[0][column].map(form.format) + "/" + rates[1][column].map(form.format)
        for title, column, form in COLUMNS
    }
    table("Sensitivity/specificity", pd.DataFrame(cells).loc[list(METHODS)].rename(METHODS))
    tell("The error, in that of alignment", lead, most=1.02)
    tell("Ranges holding the truth", held, least=0.9, form=".0%")


def other_patients():
    """Half of a reference is the site, with half and with twice the prevalence."""
    for name, listed in collections().items():
        home = listed[0][0]
        is_site = home["group_id"].map(lambda group: seed_for("site", str(group)) % 2 == 0)
        for factor in (0.5, 2):
            share = min(factor * home["y"].mean(), 0.8)
            yield name, home[~is_site], at_prevalence(home[is_site], share, 0)


def verdicts():
    """How often is a model failed whose rates kept within the limit, and one whose did not?"""
    rows = []
    for (_, home, site), factor in product([*pairs(), *other_patients()], GUESSES):
        threshold = equal_rates(home)
        given = home, site.drop(columns="y"), "y", "p", threshold
        guess = factor and min(factor * site["y"].mean(), 0.95)
        # A rate below a half would fail the model whether it fell or not.
        result = estimate_performance(*given, guess, group="group_id", limits={"rate": 0.01})
        fall = (rates_of(home, threshold) - rates_of(site, threshold)).max()
        rows.append({"given": str(factor), "fall": fall, "fails": result.verdict == "fail"})
    rows = pd.DataFrame(rows)
    falls = pd.cut(rows["fall"], [-1, 0.1, 0.2, 1])
    print(rows.pivot_table("fails", falls, "given", ["sum", "count"]))
    small, large = rows.query("fall <= 0.1"), rows.query("fall > 0.2")
    tell("Falls up to 0.1 failed", small["fails"].sum(), most=0, form=".0f")
    tell_share("Falls over 0.2 failed", large.query("given == '1'")["fails"])
    tell_share("Without the prevalence", large.query("given == 'None'")["fails"])


def labels():
    """Labels as many images as the worklist asks for, with several seeds."""
    runs = []
    for pair, seed in product(PAIRS, range(WORKLISTS)):
        home, site = map(published, pair)
        given = home, site[["p", "group_id"]], "y", "p", equal_rates(home), site["y"].mean()
        tables = estimate_performance(*given, group="group_id", seed=seed).tables
        needed = tables["changes"]["needed"].iloc[0]
        known = site["y"][tables["worklist"]["sample_id"][:needed].tolist()]
        rows = compared(home, site, site["y"].mean(), labels=known, seed=seed)
        runs.append(rows.query("method == 'estimate'").assign(site=pair[1], needed=needed))
    columns = ["needed", "error", "bias", "holds", "width"]
    print(pd.concat(runs).groupby(["metric", "site"])[columns].mean().round(3))
    tell(
        "Coverage with the worklist's labels",
        pd.concat(runs)["holds"].mean(),
        least=0.9,
        form=".0%",
    )


def cost():
    """The time includes the imports."""
    seconds = float(subprocess.check_output([sys.executable, "-c", MILLION]))
    tell("CPU seconds for a million scores", seconds, most=10, form=".0f")


if __name__ == "__main__":
    main(sites, verdicts, labels, cost)
