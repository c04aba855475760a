"""Finds the attribute that accounts for another's gaps, so that one problem is counted once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
import pandas as pd

from shortcut_audit.audits.subgroups.evaluation import EvaluationSet
from shortcut_audit.core.findings import Finding
from shortcut_audit.core.metrics import Floats, Integers
from shortcut_audit.data.levels import BLANK

# An attribute is accounted for if another leaves it less than this share of the variance that it
# explains alone. Halving its gaps would leave a quarter.
MAX_REMAINING_VARIANCE = 0.25


def with_causes(
    findings: Sequence[Finding], cases: EvaluationSet, outcomes: Floats
) -> list[Finding]:
    """Puts the causes first. The columns of `outcomes` say how well each image is classified."""
    flagged = {f.subject for f in findings if f.verdict != "pass" and f.is_clear}
    attribution = Attribution(cases, outcomes)
    causes = attribution.causes([name for name in cases.levels if name in flagged])
    attributed = []
    for finding in findings:
        first = finding.details.get("attribute") or finding.subject
        named = [own for own in (first, finding.details.get("other_attribute")) if own in causes]
        if named and finding.verdict != "pass":
            # A pair's gap goes to the attribute that matters more, which then leads the report.
            names = causes[max(named, key=attribution.variance_by)]
            finding = replace(finding, cause=" or ".join(names))
            if finding.subject in causes and names != [finding.subject]:
                finding = finding.noting(_explained(finding.subject, names))
        attributed.append(finding)
    return sorted(
        attributed, key=lambda f: f.subject not in causes.get(str(f.subject), [f.subject])
    )


def _explained(name: str | None, causes: list[str]) -> str:
    if name in causes:
        return (
            f"In these images {' and '.join(causes)} mirror each other, so either may be at fault."
        )
    return f"Most of the gaps by {name} go with {' or '.join(causes)}."


@dataclass(frozen=True, eq=False)
class Attribution:
    cases: EvaluationSet
    outcomes: Floats

    def causes(self, suspects: Sequence[str]) -> dict[str, list[str]]:
        """For each suspect, the attributes that account for it and that no other accounts for."""
        explains = cache(self._explains)

        def outranks(name: str, other: str) -> bool:
            # Blanks that mirror an attribute are an effect of that attribute.
            return explains(name, other) and (
                not explains(other, name) or self._by_blanks(other) > self._by_blanks(name)
            )

        roots = [name for name in suspects if not any(outranks(other, name) for other in suspects)]
        return {
            name: [root for root in roots if explains(root, name)] or [name] for name in suspects
        }

    def variance_by(self, name: str) -> float:
        return self._explained(self._codes(name))

    def _explains(self, name: str, other: str) -> bool:
        return name == other or self._accounts_for(self._codes(name), self._codes(other))

    def _by_blanks(self, name: str) -> bool:
        blank = np.asarray(self.cases.levels[name] == BLANK)
        return bool(blank.any()) and self._accounts_for(blank.astype(np.intp), self._codes(name))

    def _accounts_for(self, covariate: Integers, codes: Integers) -> bool:
        both = covariate * (codes.max() + 1) + codes
        alone, beyond = self._explained(codes), self._explained(both) - self._explained(covariate)
        return alone > 0 and beyond < MAX_REMAINING_VARIANCE * alone

    def _explained(self, codes: Integers) -> float:
        """The sum of squares between cells within classes, less what chance would give."""
        cells = pd.factorize(codes * len(self.cases.classes) + self.cases.labels)[0]
        counts, residuals = np.bincount(cells), self._residuals
        between = sum((np.bincount(cells, residual) ** 2 / counts).sum() for residual in residuals)
        noise = ((residuals**2).sum() - between) / max(len(cells) - len(counts), 1)
        return float(between - noise * (len(counts) - len(self.cases.classes)))

    def _codes(self, name: str) -> Integers:
        return self.cases.levels[name].codes.astype(np.intp)

    @cached_property
    def _residuals(self) -> Floats:
        frame = pd.DataFrame(self.outcomes)
        residuals = (frame - frame.groupby(self.cases.labels).transform("mean")).to_numpy().T
        return residuals / residuals.std(axis=1, keepdims=True).clip(min=1e-9)
