"""Checks the test images themselves, for confounding with an attribute and for leakage."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from shortcut_audit.audits.review import criteria
from shortcut_audit.audits.review.evaluation import EvaluationSet
from shortcut_audit.core.checks import AcceptanceRange, Comparison
from shortcut_audit.core.estimates import Estimate, Stated
from shortcut_audit.core.findings import Finding
from shortcut_audit.core.metrics import cramers_v, positive_classes
from shortcut_audit.core.summaries import estimate


def label_associations(cases: EvaluationSet, name: str) -> Iterator[Estimate]:
    """Cramér's V between an attribute and each class."""
    partition, classes = cases.by_level(name), len(cases.classes)
    counts = cases.sums(partition.codes * classes + cases.labels, len(partition) * classes)
    counts = counts.T.reshape(-1, len(partition), classes)
    for label in positive_classes(classes):
        inside = counts[..., label]
        values = cramers_v(np.stack([inside, counts.sum(axis=2) - inside], axis=2))
        keys = {"class_name": cases.classes[label]} if classes > 2 else {}
        row = estimate("cramers_v", values, len(cases), "")
        yield Estimate.from_row(row, attribute=name, **keys)


def confounding(name: str, estimates: list[Estimate], most: float) -> Finding | None:
    finding = criteria.CONFOUNDING.evaluate(
        [Comparison(association, AcceptanceRange(most=most)) for association in estimates], name
    )
    if finding and finding.verdict == "fail":
        return finding.noting(
            f"So these images cannot tell a model that sees the disease from one that sees the "
            f"{name}, and no score on them shows that the model works."
        )
    return finding


def leakage(leaked: NDArray[np.bool_], most: float) -> Finding | None:
    """The leaked share is counted exactly, so it has no sampling error."""
    share = float(leaked.mean())
    counted = Estimate("leaked", len(leaked), Stated(share, share, share))
    return criteria.LEAKAGE.evaluate([Comparison(counted, AcceptanceRange(most=most))])
