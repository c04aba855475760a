"""What OODSelect asks of a study's data."""

import pandas as pd

from shortcut_audit.audits.oodselect.audit import OODSelectAudit
from shortcut_audit.audits.oodselect.comparison import class_named
from shortcut_audit.audits.oodselect.files.selections import subsets_in_pool
from shortcut_audit.audits.oodselect.sizes import subset_sizes
from shortcut_audit.core.errors import AuditError, listing, problems_in
from shortcut_audit.data.domains import held_out, require_every_class


def problems(audit: OODSelectAudit, samples: pd.DataFrame) -> list[str]:
    settings, messages, matched_files = audit.settings, list[str](), set[str]()
    if (
        settings.split_by == "family"
        and len({member.family_name for member in settings.zoo.members}) < 2
    ):
        messages.append(
            "oodselect.split_by is family, but the zoo has one family. Add another architecture, "
            "or give each network its `family`."
        )
    if settings.describe.within is not None:
        with problems_in(messages):
            class_named(samples, settings.describe.within)
    for shift in audit.study.shifts:
        with problems_in(messages):
            require_every_class(samples, shift)
        with problems_in(messages):
            pool = held_out(samples, shift)[1]
            sizes = subset_sizes(settings.sizes, len(pool), f"The shift {shift.key}")
            if settings.describe.size not in (None, *sizes):
                raise AuditError(
                    f"oodselect.describe.size must be one of the `sizes`, which for {shift.key} "
                    f"are {listing(sizes, quote=False)}."
                )
            matched_files.update(subsets_in_pool(settings.subsets, samples, pool))
    return messages or [
        f"Most samples in {file} are in no shift's target, or belong to groups in the shift's "
        "source. Add the shift that the file was selected for."
        for file in settings.subsets
        if file.stem not in matched_files
    ]
