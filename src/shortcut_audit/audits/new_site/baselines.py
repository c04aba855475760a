"""Published estimates that need no labels, which stand beside ours."""

import numpy as np
from scipy.optimize import isotonic_regression

from shortcut_audit.audits.new_site.alignment import Curve, Rates
from shortcut_audit.audits.new_site.tails import Tails, read_off
from shortcut_audit.core.bootstrap import Replicates


def baselines(tails: Tails, prevalence: float) -> dict[str, Rates]:
    """`prevalence` is the one that our estimate assumes."""
    curve, at_home = Curve.of(tails), float(tails.home_prevalence[0])
    return {
        "no_change": no_change(tails, prevalence),
        "cbpe": cbpe(tails),
        "cm_atc": cm_atc(tails),
        "alignment": curve.rates(tails.flagged, prevalence),
        "alignment_at_home": curve.rates(tails.flagged, at_home),
    }


def no_change(tails: Tails, prevalence: Replicates | float) -> Rates:
    flagged = tails.mixture(prevalence)[:, tails.at]
    return Rates.of(tails.home[0][:, tails.at], flagged, prevalence)


def cbpe(tails: Tails) -> Rates:
    """Confidence-based performance estimation (NannyML), with an isotonic calibration."""
    home = np.diff(tails.mixture(tails.home_prevalence)).clip(min=0)
    positives = tails.home_prevalence[:, None] * np.diff(tails.home[0])
    bins, calibrated = np.arange(home.shape[1]), []
    for hits, shares in zip(positives, home, strict=True):
        seen = shares > 1e-12
        fit = isotonic_regression(hits[seen] / shares[seen], weights=shares[seen], increasing=False)
        calibrated.append(np.interp(bins, bins[seen], fit.x))
    expected = np.diff(tails.target) * calibrated
    return _of_cells(
        tails, expected[:, : tails.at].sum(axis=1), expected[:, tails.at :].sum(axis=1)
    )


def cm_atc(tails: Tails) -> Rates:
    """On each side of the threshold, the least confident images are taken to be the wrong ones.

    After Garg et al. (ICLR 2022) and Flühmann et al. (2025).
    """
    home, share = tails.mixture(tails.home_prevalence), tails.home_prevalence
    hits = share * tails.home[0][:, tails.at]
    sure, doubtful = (
        read_off(cut, home, tails.target) for cut in (hits, home[:, tails.at] + share - hits)
    )
    return _of_cells(tails, sure.clip(max=tails.flagged), (doubtful - tails.flagged).clip(min=0))


def _of_cells(tails: Tails, hits: Replicates, misses: Replicates) -> Rates:
    with np.errstate(invalid="ignore"):
        return Rates.of(hits / (hits + misses), tails.flagged, hits + misses)
