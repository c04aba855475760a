"""Decides, period by period and from the past alone, whether a mean has left the reference's.

The last 1, 2, 4, ... periods, and all of them, are each compared with everything before. So a large
change shows at once, and a small one as its evidence adds up. The reference is a sample too, and
counts as period 0. Variances are summed by patient over all periods, since patients return. Each
period spends a share of the chance of a false alarm, and the shares of an endless stream add to 1.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtri

from shortcut_audit.audits.monitor.signals import Signal
from shortcut_audit.core.metrics import Floats, Integers

# Half of the chance of a false alarm is spent in this many periods.
HALF_LIFE = 24
# A change has ended once the last periods are this many standard errors nearer to the reference.
ENDED_Z = 3
# The changed periods also lie this many standard errors from the reference itself.
FROM_REFERENCE_Z = 2


@dataclass(frozen=True)
class Alarm:
    # The first period of the change, and the signals that show it, with the clearest first.
    since: int
    signals: list[Signal]


def chance_at(period: int) -> float:
    """The share of the chance of a false alarm that a period may spend. The first is period 1."""
    return HALF_LIFE / (period + HALF_LIFE - 1) / (period + HALF_LIFE)


class Scan:
    """The signals of one site. `periods` and `patients` have a number for each image."""

    def __init__(
        self, signals: Sequence[Signal], periods: Integers, patients: Integers, least_change: float
    ) -> None:
        self._signals, self._sizes = signals, np.bincount(periods)
        self._least = least_change * np.array([own.spread for own in signals])
        sums, products = [], []
        for signal in signals:
            residuals = signal.values - signal.values[periods == 0].mean()
            by_patient = csr_array((residuals, (patients, periods)))
            sums.append(by_patient.sum(axis=0))
            products.append((by_patient.T @ by_patient).toarray())
        # These are signals x periods, and the covariances of those sums.
        self._sums, self._covariances = np.array(sums), np.array(products)

    def alarms(self, chances: Floats) -> Iterator[tuple[int, Alarm | None]]:
        """Yields each period that has images. It may raise a false alarm with its `chances`."""
        kept, alarm = np.zeros(1, np.intp), None
        for period in np.flatnonzero(self._sizes)[1:]:
            kept = np.r_[kept, period]
            if alarm:
                kept = self._without_ended(kept, alarm)
            yield int(period), (alarm := self._alarm(kept, chances[period]))

    def _alarm(self, kept: Integers, chance: float) -> Alarm | None:
        count = len(kept) - 1
        lengths = np.unique(np.r_[2 ** np.arange(count.bit_length()), count])
        limit = -ndtri(chance / (2 * len(lengths) * len(self._signals)))
        clearness = self._clearness(kept, kept[-lengths]).max(axis=1)
        if not len(found := np.flatnonzero(clearness > limit)):
            return None
        found = found[np.argsort(-clearness[found])]
        since = kept[1 + self._clearness(kept, kept[1:], found[:1]).argmax()]
        return Alarm(int(since), [self._signals[number] for number in found.tolist()])

    def _clearness(
        self, kept: Integers, starts: Integers, signals: Integers | slice = slice(None)
    ) -> Floats:
        """Returns the z of a change from each start on, or 0 where that change does not matter."""
        after = kept >= starts[:, None]
        _, z = self._difference(kept, after, ~after, signals)
        change, own_z = self._difference(kept, after, (kept == 0)[None], signals)
        is_large = np.abs(change) >= self._least[signals, None]
        return np.abs(z) * (is_large & (own_z * np.sign(z) >= FROM_REFERENCE_Z))

    def _without_ended(self, kept: Integers, alarm: Alarm) -> Integers:
        """Forgets the periods of a change that has ended, or its alarm would go on for long."""
        lead, ends = np.array([self._signals.index(alarm.signals[0])]), kept[kept > alarm.since]
        later = kept >= ends[:, None]
        changed = (kept >= alarm.since) & ~later
        (z,) = self._difference(kept, later, changed, lead)[1]
        now, then = (
            np.abs(self._difference(kept, own, (kept == 0)[None], lead)[0][0])
            for own in (later, changed)
        )
        evidence = np.abs(z) * (now < then / 2)
        return kept[~changed[evidence.argmax()]] if evidence.max() > ENDED_Z else kept

    def _difference(
        self, kept: Integers, first: np.ndarray, second: np.ndarray, signals: Integers | slice
    ) -> tuple[Floats, Floats]:
        """Compares the means of two sets of the `kept` periods, as signals x pairs of sets."""
        sizes, covariances = self._sizes[kept], self._covariances[signals][:, kept[:, None], kept]
        weights = first / (first @ sizes)[:, None] - second / (second @ sizes)[:, None]
        differences = self._sums[signals][:, kept] @ weights.T
        own = ((weights @ covariances) * weights).sum(axis=2)
        # A period that lacks a rare value by chance would seem to have no variance.
        usual = np.outer(covariances.trace(0, 1, 2) / sizes.sum(), weights**2 @ sizes)
        return differences, differences / np.sqrt(np.fmax(own, usual) + 1e-18)
