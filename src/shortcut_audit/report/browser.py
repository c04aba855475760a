"""The case browser: one page, with its pictures inside it or in scripts beside it."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.protocol import CasePictures, Context
from shortcut_audit.core.files import write_text
from shortcut_audit.core.links import BROWSER
from shortcut_audit.core.pictures import image_uri
from shortcut_audit.core.summaries import Row
from shortcut_audit.report.browser_data import BrowserData
from shortcut_audit.report.page import rendered

# The pictures of this many images share a script, which is loaded when one of them is shown.
SHARD = 25
# Up to this many images, the scripts are part of the page.
MOST_INSIDE = 3000
# A slide may have thousands of tiles, so a unit shows no more images than this.
MOST_OF_A_UNIT = 8
# This prefix and a model's name form the column of its score for a picture.
SCORE = "score:"
KEYS = ["model", "task", "edit"]


@dataclass(frozen=True)
class Browser:
    context: Context
    cases: pd.DataFrame
    others: Sequence[CasePictures] = ()
    # The name of the report, if that lies beside the page.
    report: str | None = None

    def save(self, page: Path) -> None:
        """Writes the page. The pictures of many images go into a folder beside it."""
        folder = "case-images" if page.name == BROWSER else f"{page.stem}-images"
        data = BrowserData(self.context, self.cases, self._others)
        rows, has_images, inside = data.shown.index, len(self.context.images), []
        for start in range(0, len(rows) if has_images else 0, SHARD):
            pictures = list(map(self._pictures, rows[start : start + SHARD]))
            if len(rows) <= MOST_INSIDE:
                inside.append(pictures)
            else:
                number = start // SHARD
                script = f"receive({number}, {json.dumps(pictures)});\n"
                write_text(script, page.parent / folder / f"{number}.js")
        content = data.content() | {"shard": SHARD, "pictures": inside, "report": self.report}
        content["folder"] = quote(folder) if has_images else None
        write_text(rendered("browser.html", name=self.context.study.name, data=content), page)

    def _pictures(self, row: int) -> list[dict[str, Any]]:
        """A case gets no picture if any of its images declares burnt-in text."""
        cohort, rows = self.context.cohort, self._unit_rows.get(row, [row])
        if not cohort.is_showable[rows].all():
            return []
        first, *further = (
            image_uri(cohort.images[own], is_one_of_many=True) for own in rows[:MOST_OF_A_UNIT]
        )
        pictures: list[dict[str, Any]] = [{"uri": first}]
        pictures += ({"uri": uri, "caption": "Another image of this unit"} for uri in further)
        for own in self._others_by_row.get(row, []):
            uri = image_uri(self.others[own["part"]].images[own["position"]], is_one_of_many=True)
            scored = (key for key in own if key.startswith(SCORE) and pd.notna(own[key]))
            scores = {key.removeprefix(SCORE): own[key] for key in scored}
            about = {key: own[key] for key in ("caption", *KEYS)}
            pictures.append(about | {"uri": uri, "scores": scores})
        return pictures

    @cached_property
    def _unit_rows(self) -> dict[int, NDArray[np.intp]]:
        units = self.context.cohort.units
        return self.context.samples.groupby(units.firsts).indices if units.aggregate else {}

    @cached_property
    def _others(self) -> pd.DataFrame:
        """Lists all other pictures, each with its `part` of `others` and its `position` there."""
        tables = [
            own.rows.assign(part=part, position=range(len(own.rows)))
            for part, own in enumerate(self.others)
            if len(own.rows)
        ]
        table = pd.concat(tables or [pd.DataFrame(columns=["row"])], ignore_index=True)
        return table.assign(**table.reindex(columns=KEYS).astype("str").fillna(""))

    @cached_property
    def _others_by_row(self) -> dict[int, list[Row]]:
        by_row = defaultdict(list)
        for own in self._others.to_dict("records"):
            by_row[own["row"]].append(own)
        return by_row
