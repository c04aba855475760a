"""Writes the report from the audits' tables."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from shortcut_audit.audits.explanations.view import Explained
from shortcut_audit.audits.review.review import KEYS
from shortcut_audit.core.files import write_text
from shortcut_audit.core.results import AuditResult
from shortcut_audit.core.tables import read_table
from shortcut_audit.data.images.array import open_images
from shortcut_audit.generators.store import Store
from shortcut_audit.report.blocks import Page
from shortcut_audit.report.board import boards
from shortcut_audit.report.context import Context
from shortcut_audit.report.page import render_page, save_figures
from shortcut_audit.report.sections.checks import checks_section
from shortcut_audit.report.sections.counterfactuals import counterfactuals_section
from shortcut_audit.report.sections.data import data_section
from shortcut_audit.report.sections.explanations.section import explanations_section
from shortcut_audit.report.sections.oodselect.section import oodselect_section
from shortcut_audit.report.sections.provenance import provenance_section
from shortcut_audit.report.sections.review.images import card_pictures
from shortcut_audit.report.sections.review.section import review_section
from shortcut_audit.report.sections.review.view import Files
from shortcut_audit.report.sections.shortcut.section import Results, shortcut_section
from shortcut_audit.report.sections.stress.section import stress_section
from shortcut_audit.report.sections.stress.view import Tables
from shortcut_audit.study.schema import Study


def main(
    study: Study,
    samples: Path,
    excluded: Path,
    files: Path,
    labels: Path,
    losses: Path,
    duplicates: Path,
    leaks: Path,
    associations: Path,
    record: Path,
    findings: Path,
    unexamined: Path,
    report: Path,
    figures: Path,
    images: Path | None = None,
    review: Sequence[Path] = (),
    shortcut: Path | None = None,
    epochs: Path | None = None,
    comparisons: Path | None = None,
    markers: Path | None = None,
    triplets: Path | None = None,
    counterfactuals: Path | None = None,
    stores: Sequence[Path] = (),
    stress: Sequence[Path] = (),
    explanations: Sequence[Path] = (),
    oodselect: Sequence[Path] = (),
) -> None:
    reviewed, sections = Files.read(review) if review else None, []
    summary = reviewed.summary if reviewed else pd.DataFrame(columns=list(KEYS))
    result = AuditResult(read_table(findings), read_table(unexamined), summary)
    array = open_images(images) if images else np.empty(0, np.uint8)
    context = Context(study, read_table(samples), array, result)
    recorded = json.loads(record.read_text(encoding="utf-8"))
    if reviewed:
        sections.append(review_section(context, reviewed, recorded["model_sha256"]))
    sections += [
        data_section(context, *map(read_table, (excluded, labels, losses, files))),
        checks_section(context, *map(read_table, (duplicates, leaks, associations))),
    ]
    if shortcut and epochs and comparisons and markers and triplets:
        results = Results(
            summary=read_table(shortcut),
            epochs=read_table(epochs),
            comparisons=read_table(comparisons),
            examples=open_images(markers),
            panels=read_table(triplets / "panels.parquet"),
            panel_images=open_images(triplets / "panels.npy"),
        )
        sections.append(shortcut_section(context, results))
    if counterfactuals:
        made = list(map(Store, stores))
        sections.append(counterfactuals_section(context, read_table(counterfactuals), made))
        if stress:
            sections.append(stress_section(context, Tables.read(stress), made))
    if explanations:
        sections.append(explanations_section(context, Explained.read(explanations)))
    if oodselect:
        sections.append(oodselect_section(context, oodselect))
    first = (
        boards(result, partial(card_pictures, context, reviewed)) if reviewed else boards(result)
    )
    page = Page(
        study.name, first, sections, provenance_section(context, recorded), context.synthetic
    )
    write_text(render_page(page), report)
    save_figures(page, figures)
