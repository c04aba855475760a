"""Notices the options under which Snakemake leaves results outdated.

They are read from its own settings, so an abbreviation or a profile cannot hide one.
"""

import sys
from typing import Any

from shortcut_audit.core.errors import listing
from shortcut_audit.pipeline.running.messages import PARTIAL

TRIGGERS = {"mtime", "params", "input", "code"}


def tell_if_partial(workflow: Any, is_gated: bool) -> None:
    """Tells the command that the verdicts may be outdated, and refuses a gate on them."""
    plan = workflow.dag_settings
    options = {
        "--touch": workflow.touch,
        "--rerun-triggers": TRIGGERS - {trigger.name.lower() for trigger in plan.rerun_triggers},
        "--until": plan.until,
        "--omit-from": plan.omit_from,
        "--allowed-rules": plan.allowed_rules,
        "--batch": plan.batch,
        "--consider-ancient": workflow.workflow_settings.consider_ancient,
    }
    if not (given := [name for name, is_given in options.items() if is_given]):
        return
    if is_gated:
        sys.exit(
            f"With {listing(given)}, the verdicts on disk may be outdated, so no gate can rest on "
            "them. Leave out that option, or the gate."
        )
    print(PARTIAL, file=sys.stderr, flush=True)
