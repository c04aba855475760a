"""What an audit gives back, from a study or from Python."""

import html
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.files import FORMAT_VERSION, write_text
from shortcut_audit.core.findings import (
    VERDICTS,
    Finding,
    Unexamined,
    Verdict,
    deciding,
    findings_table,
    ranked,
    unexamined_table,
    worst,
)
from shortcut_audit.core.tables import write_sheet

LEADING_CAUSES = 3
# These checks decide no verdict, and are printed beside it.
ANNOUNCED = ("repair", "alarm", "labels")


@dataclass(frozen=True, eq=False, repr=False)
class AuditResult:
    """The verdict on one or more models, with all that it rests on.

    Attributes:
        findings: A row for each check, as in findings.parquet. The worst come first.
        unexamined: What was not examined, with the way to examine it.
        summary: Every estimate with its 95% interval, as in review/summary.parquet.
        tables: Further tables by name, such as the `cases` and the `curves`.
    """

    findings: pd.DataFrame
    unexamined: pd.DataFrame
    summary: pd.DataFrame = field(default_factory=pd.DataFrame)
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    # Renders the report's page. A higher layer supplies this function.
    render: Callable[["AuditResult"], str] | None = None
    # Writes the case browser to a path.
    browse: Callable[[Path], None] | None = None
    shows_images: bool = True

    @classmethod
    def of(
        cls, findings: Iterable[Finding], unexamined: Iterable[Unexamined] = ()
    ) -> "AuditResult":
        return cls(findings_table(findings), unexamined_table(unexamined))

    @property
    def verdicts(self) -> dict[str, Verdict]:
        """Each model's verdict: the worst of the findings on it and on its test data."""
        models = self.findings.groupby("model", sort=False)
        return {model: worst(deciding(rows)["verdict"]) for model, rows in models}

    @property
    def verdict(self) -> Verdict:
        """The worst of the models' verdicts: "pass", "inconclusive" or "fail"."""
        return worst(self.verdicts.values())

    def causes(self, model: str) -> list[pd.DataFrame]:
        """The findings that keep a model from a pass: a frame for each problem, the worst first."""
        rows = deciding(ranked(self.findings[self.findings["model"] == model]))
        rows = rows[rows["verdict"] != "pass"]
        return [_worst_task_first(findings) for _, findings in rows.groupby("cause", sort=False)]

    def open_questions(self, model: str) -> pd.DataFrame:
        """A model's open questions: `what` was not examined, and `how` to examine it."""
        rows = self.unexamined[self.unexamined["model"].fillna(model) == model]
        return rows.drop(columns="model")

    def to_json(self) -> str:
        """The content of findings.json."""
        models = {
            model: {
                "verdict": verdict,
                "findings": _records(self.findings[self.findings["model"] == model]),
                "unexamined": _records(self.open_questions(model)),
            }
            for model, verdict in self.verdicts.items()
        }
        content = {"format_version": FORMAT_VERSION, "models": models}
        return json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n"

    def save(self, path: Path | str, images: bool = True) -> None:
        """Writes the report as .html, findings.json as .json, or the subgroups as .xlsx.

        With `images=False`, the report shows no patient's image.
        """
        path = Path(path).expanduser()
        if path.suffix.lower() == ".json":
            write_text(self.to_json(), path)
        elif path.suffix.lower() == ".xlsx" and "subgroups" in self.tables:
            write_sheet(self.tables["subgroups"], path)
        else:
            page = _html_file(path)
            write_text(replace(self, shows_images=images)._page(), page)

    def save_cases(self, path: Path | str) -> None:
        """Writes the case browser. It shows patients' images and paths, so do not hand it on."""
        if not self.browse:
            raise AuditError("Only `audit` and `audit_predictions` have a case browser.")
        self.browse(_html_file(Path(path).expanduser()))

    def __repr__(self) -> str:
        lines = []
        for model, verdict in self.verdicts.items():
            lines.append(f"{model}: {verdict}")
            for findings in self.causes(model)[:LEADING_CAUSES]:
                first = findings.iloc[0]
                title = " / ".join(first[["task", "title"]].dropna())
                lines.append(f"- {title} ({first['verdict']}). {first['reason']}")
        causes = (rows for model in self.verdicts for rows in self.causes(model))
        lines += [f"Try a repair: {call}" for rows in causes for call in rows["repair"].dropna()][
            :1
        ]
        for _, row in self.findings[self.findings["check"].isin(ANNOUNCED)].iterrows():
            lines += [": ".join(row[["task", "reason"]].dropna()), *row[["advice"]].dropna()]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        # A frame keeps the page's style out of the notebook.
        style = "width: 100%; height: 45rem; border: 0; background: white"
        page = html.escape(self._page())
        return f'<iframe title="Shortcut audit" style="{style}" srcdoc="{page}"></iframe>'

    def _page(self) -> str:
        assert self.render, "A study's report is written by its own step."
        return self.render(self)


def _html_file(path: Path) -> Path:
    if path.suffix.lower() not in ("", ".html", ".htm"):
        raise AuditError(
            f"{path.name} would hold HTML: end its name in .html. For a PDF, print that page from "
            "a Chromium browser. For a table, save `findings` or `summary` with pandas."
        )
    return path


def _worst_task_first(findings: pd.DataFrame) -> pd.DataFrame:
    beyond = np.fmax(findings["least"] - findings["high"], findings["low"] - findings["most"])
    keys = [findings["verdict"], findings["task"].fillna("")]
    leading = beyond.fillna(-np.inf).groupby(keys).transform("first")
    return findings.iloc[np.lexsort((-leading, findings["verdict"].map(VERDICTS.index)))]


def _records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    return frame.astype(object).where(frame.notna(), None).to_dict("records")
