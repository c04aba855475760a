"""Does the monitor stay quiet on unchanged streams, and how soon does it see a drift?

python benchmarks/monitor.py [quiet | update | drifts | cost]

It needs SHORTCUT_AUDIT_DATA. Streams are dealt from real scores, and their patients return.
"""

import subprocess
import sys
from functools import cache

import numpy as np
import pandas as pd
from measuring import main, size, table, tell
from moved import chexnet_scores, equal_rates, published
from scipy.special import expit, logit

from shortcut_audit.api import monitor
from shortcut_audit.audits.monitor.alarms import Scan, chance_at
from shortcut_audit.audits.monitor.config import Watch
from shortcut_audit.audits.monitor.signals import score_signals

PERIODS = 24  # Two years, by month.
STREAMS = size(200, 1)
PUBLIC_STREAMS = size(20, 1)  # These go through the public call, which is slower.
IMAGES = size(1000, 200)  # In a period, on average.
REFERENCE_PERIODS = 6  # The reference has as many images as this many periods.
TIMED_IMAGES = size(10_000, 100)  # In each of 100 periods.
# Drifts begin after this many periods.
QUIET_PERIODS = 4
# Each is in standard deviations of the logits, for each period since the drift began.
DRIFTS = {
    "Step 0.15": lambda age: 0.15 * (age > 0),
    "Step 0.2": lambda age: 0.2 * (age > 0),
    "Ramp 0.02": lambda age: 0.02 * age.clip(min=0),
    "Ramp 0.04": lambda age: 0.04 * age.clip(min=0),
}
MILLION = f"""
import time
import numpy as np, pandas as pd
from shortcut_audit.api import monitor
random, rows = np.random.default_rng(0), np.arange(110 * {TIMED_IMAGES})
y, period = random.random(len(rows)) < 0.1, (rows // {TIMED_IMAGES} - 9).clip(min=0)
logits = 2 * y - 1 + random.normal(size=len(y)) + 0.5 * (period > 50)
table = pd.DataFrame(dict(y=y, p=1 / (1 + np.exp(-logits)), t=period, id=rows // 2))
monitor(table[period == 0], table[period > 0].drop(columns="y"), "y", "p", "t", 0.5, "id")
print(time.process_time())
"""


@cache
def collections():
    tables = published("breast-A"), chexnet_scores("Effusion"), published("camelyon-home")
    return dict(zip(("Mammography", "CheXNet", "Camelyon17"), tables, strict=True))


def dealt(scores, seed):
    """Draws patients with all their images. Each image falls in one of two periods of its own."""
    random, patients = (
        np.random.default_rng(seed),
        list(scores.groupby("group_id").indices.values()),
    )
    per_patient = len(scores) / len(patients)
    parts = []
    for count, is_stream in ((REFERENCE_PERIODS, 0), (PERIODS, 1)):
        drawn = [
            patients[n]
            for n in random.integers(len(patients), size=int(count * IMAGES / per_patient))
        ]
        owners = np.repeat(np.arange(len(drawn)), list(map(len, drawn)))
        visits = random.integers(PERIODS, size=(len(drawn), 2)) + 1
        periods = is_stream * visits[owners, random.integers(2, size=len(owners))]
        columns = {"group_id": 2 * owners + is_stream, "period": periods}
        parts.append(scores.iloc[np.concatenate(drawn)].assign(**columns))
    return pd.concat(parts, ignore_index=True)


def shifted(rows, amounts):
    return rows.assign(p=expit(logit(rows["p"].clip(1e-7, 1 - 1e-7)) + amounts))


def ours(rows, threshold):
    """The alarms of `monitor`, without its estimates. `update` shows that they are the same."""
    periods, settings = rows["period"].to_numpy(), Watch()
    signals = score_signals(rows["p"].to_numpy(), threshold, periods == 0)
    scan = Scan(signals, periods, rows["group_id"].to_numpy(), settings.least_change)
    chances = settings.false_alarms * np.r_[0, chance_at(np.arange(PERIODS) + 1)]
    return np.array([bool(alarm) for _, alarm in scan.alarms(chances)])


def nannyml(rows, threshold):
    """How many standard deviations of the reference's chunks each period lies from their mean.

    It is NannyML's rule, on the mean score, the mean logit and the flagged share.
    """
    logits = logit(rows["p"].clip(1e-7, 1 - 1e-7))
    values = pd.DataFrame({"score": rows["p"], "logit": logits, "flagged": rows["p"] >= threshold})
    known = values[rows["period"] == 0]
    chunks = known.groupby(np.arange(len(known)) * REFERENCE_PERIODS // len(known)).mean()
    later = values.groupby(rows["period"]).mean().iloc[1:]
    return ((later - chunks.mean()) / chunks.std(ddof=0)).abs()


def streams():
    for name, scores in collections().items():
        threshold = equal_rates(scores)
        for seed in range(STREAMS):
            yield name, dealt(scores, seed), threshold


def quiet():
    rows = pd.DataFrame(
        {"name": name, "ours": ours(*own).any(), "NannyML": (nannyml(*own) > 3).any(axis=None)}
        for name, *own in streams()
    )
    shares = rows.groupby("name", sort=False).mean()
    cells = shares["ours"].map("{:.1%}/".format) + shares["NannyML"].map("{:.0%}".format)
    table("Ours/NannyML's", cells.to_frame("False alarms"))
    tell("Unchanged streams with an alarm", shares["ours"].max(), most=0.05, form=".1%")


def delay(alarms):
    """A drift that is never seen counts as seen right after the stream's end."""
    return np.argmax(np.r_[np.asarray(alarms)[QUIET_PERIODS:], True]) + 1


def drifts():
    """NannyML gets its best statistic, and the limit at which 5% of unchanged streams alarm."""
    peaks = pd.DataFrame({"name": name, **nannyml(*own).max()} for name, *own in streams())
    limits, rows = peaks.groupby("name").quantile(0.95), []
    for name, stream, threshold in streams():
        spread = logit(stream["p"].clip(1e-7, 1 - 1e-7)).std()
        for title, drift in DRIFTS.items():
            moved = shifted(stream, -spread * drift(stream["period"].to_numpy() - QUIET_PERIODS))
            theirs = (nannyml(moved, threshold) > limits.loc[name]).apply(delay)
            rows.append(
                {"name": name, "drift": title, "ours": delay(ours(moved, threshold)), **theirs}
            )
    delays = pd.DataFrame(rows).groupby(["drift", "name"]).mean()
    delays["best"] = delays.drop(columns="ours").min(axis=1)
    means = delays.groupby("drift").mean().round(1)
    print(limits.round(1), delays.round(1), means, sep="\n")
    cells = delays["ours"].map("{:.1f}/".format) + delays["best"].map("{:.1f}".format)
    table("Ours/NannyML's", cells.unstack("drift")[list(DRIFTS)])
    tell("The delay, in NannyML's", means["ours"].mean() / means["best"].mean(), most=0.5)


def update():
    """The real software update, and a drift that costs 10 points, through the public call."""
    old, new, delays = published("breast-A"), published("breast-A-updated"), []
    threshold = equal_rates(old)
    positives = logit(old["p"][old["y"] == 1])
    cost = logit(threshold) - positives.quantile(np.mean(positives < logit(threshold)) + 0.1)
    for seed in range(PUBLIC_STREAMS):
        before, after = dealt(old, seed), dealt(new, seed + 100)
        later = after[after["period"] > QUIET_PERIODS].eval("group_id = group_id + 1_000_001")
        updated = pd.concat([before[before["period"] <= QUIET_PERIODS], later], ignore_index=True)
        drifted = shifted(before, cost * (before["period"] > QUIET_PERIODS))
        for name, rows in (("update", updated), ("drift", drifted)):
            rows = rows[rows["period"] <= QUIET_PERIODS + 4]
            reference, stream = (
                rows.query("period == 0"),
                rows.query("period > 0").drop(columns="y"),
            )
            watched = monitor(reference, stream, "y", "p", "period", threshold, "group_id")
            alarms = watched.tables["periods"]["alarm"]
            assert (alarms == ours(rows, threshold)).all()
            delays.append({"name": name, "delay": delay(alarms)})
    longest = pd.DataFrame(delays).groupby("name")["delay"].max()
    tell("Periods until a real software update is seen", longest["update"], most=1, form=".0f")
    tell("Periods until a loss of 10 points is seen", longest["drift"], most=3, form=".0f")


def cost():
    """The time includes the imports."""
    seconds = float(subprocess.check_output([sys.executable, "-c", MILLION]))
    tell("CPU seconds to monitor a million scores", seconds, most=20, form=".0f")


if __name__ == "__main__":
    main(quiet, update, drifts, cost)
