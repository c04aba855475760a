"""Prints each model's verdict, its leading findings, and where the rest is."""

import json
import os
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

STYLES = {"fail": "bold red", "inconclusive": "bold yellow", "pass": "bold green"}
# The verdicts and their findings share this many lines.
MOST_LINES, MOST_CAUSES = 12, 3
PAGES = {"Report": "report.html", "Cases": "cases.html"}


def verdicts_in(results: Path) -> dict[str, Any]:
    file = results / "findings.json"
    return json.loads(file.read_bytes())["models"] if file.is_file() else {}


def show_verdicts(results: Path, is_current: bool) -> None:
    console = Console(soft_wrap=True, highlight=False, markup=False)
    models = verdicts_in(results) if is_current else {}
    ranked = sorted(models, key=lambda name: list(STYLES).index(models[name]["verdict"]))
    shown = ranked if len(ranked) <= MOST_LINES else ranked[: MOST_LINES - 1]
    for name in shown:
        verdict = models[name]["verdict"]
        console.print(Text.assemble(f"{name}: ", (verdict, STYLES[verdict])))
        for line in _causes(models[name]["findings"])[: MOST_LINES // len(shown) - 1]:
            console.print(f"  - {line}")
    if len(ranked) > len(shown):
        console.print(f"The other {len(ranked) - len(shown)} models are no worse.")
    pages = {name: results / file for name, file in PAGES.items() if models}
    for name, path in (
        {n: p for n, p in pages.items() if p.is_file()} or {"Results": results}
    ).items():
        console.print(f"{name}: {os.path.relpath(path)}")


def _causes(findings: list[dict[str, Any]]) -> list[str]:
    """The findings come with the worst first."""
    lines: dict[str, str] = {}
    for row in findings:
        if row["role"] in ("model", "data") and row["verdict"] != "pass":
            title = " / ".join(filter(None, [row["task"], row["title"]]))
            line = f"{title} ({row['verdict']}). {row['reason']}"
            # A label may hold line breaks, or the codes that steer a terminal.
            lines.setdefault(row["cause"], "".join(c if c.isprintable() else " " for c in line))
    return list(lines.values())[:MOST_CAUSES]
