"""Names the audits, and imports an audit only when it is asked for.

The audit `name` is the rule file workflow/rules/name.smk, and a folder here with these modules:

    config       its section of the study
    audit        AUDIT, a subclass of `Audit`: when it runs, and what it needs
    preflight    problems(audit, samples) -> list[str], if it asks anything of the data;
                 and try_model(audit, name, classifier, images), if it tests an external model
    steps.*      main(...) for each of its rules
    steps.load   load(audit, files) -> its results, from the files that its rule file lists
    checks       evaluate(audit, samples, results) -> AuditResult
    section      section(audit, context, results) -> Section;
                 appendix(audit, context, results) -> Section, if a review board asks for more; and
                 pictures(audit, context, results, finding), if a finding can be shown
"""

from importlib import import_module
from importlib.util import find_spec
from typing import Any, Literal

# The report shows the audits in this order.
AUDITS = (
    "review",
    "new_site",
    "discovery",
    "repair",
    "compare",
    "shortcut",
    "counterfactuals",
    "stress",
    "explanations",
    "oodselect",
)

Part = Literal["audit", "preflight", "steps.load", "checks", "section"]


def module_name(audit: str, part: str) -> str:
    return f"shortcut_audit.audits.{audit}.{part}"


def module_of(audit: str, part: Part) -> Any:
    """Imports one part of an audit. Returns None if the audit lacks that part."""
    name = module_name(audit, part)
    return import_module(name) if find_spec(name) else None
