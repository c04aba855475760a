"""Writes the report from the audits' tables."""

import json
from pathlib import Path

import numpy as np

from shortcut_audit.audits.protocol import Context
from shortcut_audit.core.files import write_text
from shortcut_audit.core.results import AuditResult
from shortcut_audit.core.tables import read_table
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.images.array import open_images
from shortcut_audit.pipeline.running.manifest import Manifest
from shortcut_audit.report.exports import export
from shortcut_audit.report.page import render_page
from shortcut_audit.report.sections.checks import checks_section
from shortcut_audit.report.sections.data import data_section
from shortcut_audit.report.study import study_page
from shortcut_audit.study.schema import Study
from shortcut_audit.study.verdicts import load_results, study_result


def main(
    study: Study,
    results_folder: Path,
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
    tables: Path,
    images: Path | None = None,
) -> None:
    table, loaded = read_table(samples), load_results(study, results_folder)
    summary = study_result(study, Cohort(table), loaded).summary
    result = AuditResult(read_table(findings), read_table(unexamined), summary)
    array = open_images(images) if images else np.empty(0, np.uint8)
    recorded = json.loads(record.read_text(encoding="utf-8"))
    recorded["devices"] = Manifest(record.parent).devices()
    context = Context(study, Cohort(table, array), result, recorded["model_sha256"])
    data_sections = [
        data_section(context, *map(read_table, (excluded, labels, losses, files))),
        checks_section(context, *map(read_table, (duplicates, leaks, associations))),
    ]
    page = study_page(study, context, loaded, data_sections, recorded)
    write_text(render_page(page), report)
    export(page, figures, tables)
