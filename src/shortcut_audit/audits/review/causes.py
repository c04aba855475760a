"""Which attribute stands behind the gaps of another, so that one problem is counted once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
import pandas as pd

from shortcut_audit.audits.review.evaluation import EvaluationSet
from shortcut_audit.core.findings import Finding
from shortcut_audit.core.metrics import Floats, Integers
from shortcut_audit.data.levels import BLANK

# Of the variance that an attribute explains. A quarter is what half of its gaps would leave.
REMAINDER = 0.25


def with_causes(
    findings: Sequence[Finding], cases: EvaluationSet, outcomes: Floats
) -> list[Finding]:
    """`outcomes` has columns that say how well each image is served. Causes come first."""
    flagged = {one.subject for one in findings if one.verdict != "pass" and one.is_clear}
    causes = Attribution(cases, outcomes).causes([n for n in cases.levels if n in flagged])
    named = []
    for finding in findings:
        names = causes.get(str(finding.details.get("attribute") or finding.subject))
        names = names or causes.get(finding.details.get("other_attribute", ""))
        if names and finding.verdict != "pass":
            finding = replace(finding, cause=" or ".join(names))
            if finding.subject in causes and names != [finding.subject]:
                finding = finding.noting(_explained(finding.subject, names))
        named.append(finding)
    return sorted(
        named, key=lambda one: one.subject not in causes.get(str(one.subject), [one.subject])
    )


def _explained(name: str | None, causes: list[str]) -> str:
    if name in causes:
        return f"In these images {' and '.join(causes)} mirror each other, so it may be either."
    return f"Most of the gaps by {name} go with {' or '.join(causes)}."


@dataclass(frozen=True, eq=False)
class Attribution:
    cases: EvaluationSet
    outcomes: Floats

    def causes(self, suspects: Sequence[str]) -> dict[str, list[str]]:
        """For each, the attributes that account for it and that no other accounts for."""
        explains = cache(self._explains)

        def outranks(name: str, other: str) -> bool:
            # Blanks that mirror an attribute are an effect of it.
            return explains(name, other) and (
                not explains(other, name) or self._by_blanks(other) > self._by_blanks(name)
            )

        roots = [name for name in suspects if not any(outranks(one, name) for one in suspects)]
        return {name: [one for one in roots if explains(one, name)] or [name] for name in suspects}

    def _explains(self, name: str, other: str) -> bool:
        return name == other or self._accounts_for(self._codes(name), self._codes(other))

    def _by_blanks(self, name: str) -> bool:
        blank = np.asarray(self.cases.levels[name] == BLANK)
        return bool(blank.any()) and self._accounts_for(blank.astype(np.intp), self._codes(name))

    def _accounts_for(self, given: Integers, codes: Integers) -> bool:
        both = given * (codes.max() + 1) + codes
        alone = self._explained(codes)
        return alone > 0 and self._explained(both) - self._explained(given) < REMAINDER * alone

    def _explained(self, codes: Integers) -> float:
        """The sum of squares between cells within classes, less what chance would give."""
        cells = pd.factorize(codes * len(self.cases.classes) + self.cases.labels)[0]
        counts, residuals = np.bincount(cells), self._residuals
        between = sum((np.bincount(cells, one) ** 2 / counts).sum() for one in residuals)
        noise = ((residuals**2).sum() - between) / max(len(cells) - len(counts), 1)
        return float(between - noise * (len(counts) - len(self.cases.classes)))

    def _codes(self, name: str) -> Integers:
        return self.cases.levels[name].codes.astype(np.intp)

    @cached_property
    def _residuals(self) -> Floats:
        frame = pd.DataFrame(self.outcomes)
        residuals = (frame - frame.groupby(self.cases.labels).transform("mean")).to_numpy().T
        return residuals / residuals.std(axis=1, keepdims=True).clip(min=1e-9)
