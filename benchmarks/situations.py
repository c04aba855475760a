"""Test sets with a known truth that are not ordinary: screening, small sites and odd subgroups.

Each function draws one, with or without its fault, and returns it with the audit's arguments.
"""

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri


def patients(random, count, prevalence=0.3, sites=3):
    columns = {
        "y": random.random(count) < prevalence,
        "site": random.choice([f"S{n}" for n in range(sites)], count),
        "sex": random.choice(["F", "M"], count),
        "age": random.integers(18, 90, count),
    }
    return pd.DataFrame(columns).reset_index(names="patient")


def scores(table, noise, sensitivity, specificity):
    """These have the rates at the threshold 0.5, each a number or one for each row."""
    return expit(1.5 * (noise + np.where(table["y"], ndtri(sensitivity), -ndtri(specificity))))


def scored(table, random, sensitivity, specificity=0.9):
    return table.assign(p=scores(table, random.normal(size=len(table)), sensitivity, specificity))


def twelve_sites(random, is_faulty):
    """Each has 50 positives. The fault is a gap of 0.3 at one of them."""
    size, rates = random.choice([100, 170, 250]), random.uniform(0.8, 0.9, 2)
    rows = np.arange(12 * size)
    table = pd.DataFrame({"patient": rows, "site": rows // size, "y": rows % size < 50})
    gap = 0.3 * is_faulty * (table["site"] == 0)
    return scored(table, random, rates[0] - gap, rates[1]), {"attributes": ["site"]}


def screening(random, is_faulty):
    """Every flagged image has a label, and few others. A sensitivity of 85% is required."""
    table = scored(patients(random, 12_000), random, 0.6 if is_faulty else 0.95, 0.95)
    has_label = (table["p"] >= 0.5) | (random.random(len(table)) < random.uniform(0.1, 0.4))
    options = {"requirements": {"sensitivity": 0.85}, "labelled_by_score": random.random() < 0.5}
    return table.assign(y=table["y"].where(has_label)), options


def lost_labels(random, is_faulty):
    """A fifth of the labels is lost at random. The fault is a bad site whose misses have none."""
    table = patients(random, 6000)
    is_bad = is_faulty & (table["site"] == "S0")
    table = scored(table, random, np.where(is_bad, 0.6, 0.9))
    is_lost = random.random(len(table)) < np.where(
        is_bad & table["y"] & (table["p"] < 0.5), 0.9, 0.2
    )
    return table.assign(y=table["y"].mask(is_lost)), {}


def children(random, is_faulty):
    """They are 2% of the images. The fault is a sensitivity of 60% for them, against 90%."""
    table = patients(random, 5000)
    is_child = random.random(len(table)) < 0.02
    table["age"] = table["age"].mask(is_child, random.integers(1, 16, len(table)))
    return scored(table, random, 0.9 - 0.3 * is_faulty * is_child), {}


def both_ends(random, is_faulty):
    """The fault is the same gap for the youngest and the oldest 3%."""
    table = patients(random, 5000)
    return scored(table, random, 0.9 - 0.3 * is_faulty * ~table["age"].between(20, 87)), {}


def practices(random, is_faulty):
    """There are 200, under numbers. The fault is a sensitivity of 30% at three in ten."""
    table = patients(random, 3000, 0.4)
    numbers = random.integers(200, size=len(table))
    is_bad = is_faulty & (random.random(200) < 0.3)[numbers]
    table["site"] = numbers + random.choice([1, 1001])
    return scored(table, random, np.where(is_bad, 0.3, 0.95)), {}


def healthy_controls(random, is_faulty):
    """One of four sites has only those. The fault is a gap of 0.25 in its specificity."""
    table = patients(random, 6000, sites=4)
    is_control = table["site"] == "S0"
    table["y"] &= ~is_control
    return scored(table, random, 0.85, 0.85 - 0.25 * is_faulty * is_control), {}


def misses_most(random, is_faulty):
    """The fault is a sensitivity of 30% everywhere, where nothing is required."""
    return scored(patients(random, 4000), random, 0.3 if is_faulty else 0.7, 0.98), {}


def five_patients(random):
    """Ten sites have five patients each, whose 100 patches err together. Both rates are equal."""
    patient, share = np.arange(50).repeat(100), random.choice([0.05, 0.2, 0.5, 0.8])
    table = pd.DataFrame({"patient": patient, "site": patient % 10, "y": random.random(5000) < 0.5})
    shared, rate = random.normal(size=(50, 2))[patient, 1 * table["y"]], random.uniform(0.7, 0.95)
    noise = share**0.5 * shared + (1 - share) ** 0.5 * random.normal(size=5000)
    return table.assign(p=scores(table, noise, rate, rate)), rate


def varying_sites(random):
    """Returns 6 to 20 sites whose sensitivities vary, with those of a thousand further sites."""
    sites = random.choice([6, 12, 20])
    rates = expit(random.normal(random.uniform(1, 2), random.uniform(0, 0.8), sites + 1000))
    table = patients(random, sites * random.choice([60, 170, 600]), sites=sites)
    return scored(table, random, rates[pd.factorize(table["site"])[0]]), rates[sites:]


SITUATIONS = [
    twelve_sites,
    screening,
    lost_labels,
    children,
    both_ends,
    practices,
    healthy_controls,
    misses_most,
]
