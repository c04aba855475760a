"""What the review needs of the data, checked before any job starts."""

import pandas as pd

from shortcut_audit.core.errors import problems_in
from shortcut_audit.data.samples import attribute, class_names, labelled
from shortcut_audit.study.schema import Study


def review_problems(study: Study, samples: pd.DataFrame) -> list[str]:
    problems, named = list[str](), study.review.attributes
    for name in [*(named or []), *study.redrawn]:
        with problems_in(problems):
            attribute(samples, name)
    if named is not None and (unused := set(study.review.redraw or []) - set(named)):
        problems.append(f"review.redraw has {min(unused)!r}. Add it to review.attributes too.")
    if labelled(samples, "test")["label"].nunique() < 2:
        problems.append("A review needs labelled test images of two classes or more. Add labels.")
    for model in study.finished:
        if model.threshold is not None and len(class_names(samples)) > 2:
            problems.append(
                f"A threshold parts two classes, and there are more: remove that of {model.name}."
            )
    return problems
