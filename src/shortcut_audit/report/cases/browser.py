"""The case browser: one page, with its pictures inside it or in scripts beside it."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.core.links import BROWSER, FLIPS
from shortcut_audit.core.pictures import image_uri
from shortcut_audit.core.tasks import THRESHOLD_TOLERANCE
from shortcut_audit.data.discovered import rank_in
from shortcut_audit.data.levels import levels_of, narrow_bins
from shortcut_audit.data.samples import tasks_of
from shortcut_audit.data.splits import attribute_names
from shortcut_audit.report.page import rendered

# The pictures of this many images share a script, which is loaded when one of them is shown.
SHARD = 25
# Up to this many images, the scripts are part of the page.
MOST_INSIDE, FOLDER = 3000, "case-images"


@dataclass(frozen=True)
class Pictures:
    """Other versions of some samples. Without a model, they are shown for every model."""

    caption: str
    # The samples' positions, and an image for each.
    rows: pd.Index
    images: NDArray[np.uint8]
    model: str | None = None
    task: str | None = None
    # Each model's score for each of the images.
    scores: Mapping[str, pd.Series] = field(default_factory=dict)


@dataclass(frozen=True)
class Browser:
    name: str
    samples: pd.DataFrame
    cases: pd.DataFrame
    # Empty for a study without images.
    images: NDArray[np.uint8]
    others: Sequence[Pictures] = ()
    # The attributes whose numbers are codes.
    categorical: Collection[str] = ()

    def files(self) -> Iterator[tuple[str, str]]:
        """Yields the path and the text of each script, and then of the page."""
        is_shown = self.samples["sample_id"].isin(self.cases["sample_id"])
        shown, inside = self.samples[is_shown], []
        for start in range(0, len(shown) * bool(len(self.images)), SHARD):
            pictures = [self._pictures(row) for row in shown.index[start : start + SHARD]]
            if len(shown) <= MOST_INSIDE:
                inside.append(pictures)
            else:
                number = start // SHARD
                yield f"{FOLDER}/{number}.js", f"receive({number}, {json.dumps(pictures)});\n"
        data = {
            "folder": FOLDER if len(self.images) else None,
            "shard": SHARD,
            "pictures": inside,
            "tolerance": THRESHOLD_TOLERANCE,
            "flips": FLIPS,
            "paths": shown["path"].tolist(),
            "attributes": list(self._attributes(is_shown.to_numpy())),
            "views": list(self._views(shown)),
        }
        yield BROWSER, rendered("browser.html", name=self.name, data=data)

    def _attributes(self, is_shown: NDArray[np.bool_]) -> Iterator[dict[str, Any]]:
        """The levels are the review's, so that a count here equals the report's."""
        for name in attribute_names(self.samples):
            values, is_coded = self.samples[name], name in self.categorical
            yield _coded(name, levels_of(values, self.samples["group_id"], is_coded)[is_shown])
            if not is_coded and (bins := narrow_bins(values)) is not None:
                yield _coded(f"{name}, finer", bins[is_shown])

    def _views(self, shown: pd.DataFrame) -> Iterator[dict[str, Any]]:
        tasks = {task.name: task for task in tasks_of(self.samples, None)}
        keys = [self.cases["model"], self.cases["task"].fillna("")]
        for (model, name), rows in self.cases.groupby(keys, sort=False):
            places = pd.Index(shown["sample_id"]).get_indexer(rows["sample_id"])
            slices = [n for n in rows if rank_in(n) and n not in self.samples and rows[n].count()]
            flips = rows["flips"].reset_index(drop=True).explode().dropna()
            mapped = [p.rows for p in self.others if (p.model, p.task or "") == (model, name)]
            yield {
                "model": model,
                "task": name,
                "classes": tasks[name or None].classes,
                "threshold": next(iter(rows["threshold"].dropna()), None),
                "image": places.tolist(),
                "label": rows["label"].fillna(-1).tolist(),
                "score": rows["score"].tolist(),
                "decision": rows["decision"].tolist(),
                "slices": [_coded(n, pd.Categorical(rows[n])) for n in slices],
                "flips": {edit: own.index.tolist() for edit, own in flips.groupby(flips)},
                "mapped": [
                    n
                    for own in mapped
                    for n in np.flatnonzero(shown.index[places].isin(own)).tolist()
                ],
            }

    def _pictures(self, row: int) -> list[dict[str, Any]]:
        pictures: list[dict[str, Any]] = [{"uri": image_uri(self.images[row], is_one_of_many=True)}]
        for own in (own for own in self.others if row in own.rows):
            uri = image_uri(own.images[own.rows.get_loc(row)], is_one_of_many=True)
            scores = {model: of[row] for model, of in own.scores.items() if row in of.index}
            about = {"caption": own.caption, "model": own.model, "task": own.task or ""}
            pictures.append(about | {"uri": uri, "scores": scores})
        return pictures


def _coded(name: str, levels: pd.Categorical) -> dict[str, Any]:
    levels = levels.remove_unused_categories()
    return {"name": name, "levels": levels.categories.tolist(), "codes": levels.codes.tolist()}
