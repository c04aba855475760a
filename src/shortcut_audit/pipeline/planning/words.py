"""The studies and targets that a command line can name."""

import re
from itertools import takewhile
from pathlib import Path

from shortcut_audit.audits.audit import ModelAudit
from shortcut_audit.audits.registry import AUDITS, audit_class
from shortcut_audit.core.errors import AuditError, listing, suggestion
from shortcut_audit.core.files import HOME, SNAKEFILE

# The word after one of these Snakemake options is its value, even if it looks like a study.
PATH_OPTIONS = (
    *("-d", "--directory", "--configfile", "--configfiles", "--profile", "--workflow-profile"),
    *("--report", "--jobname", "--conda-prefix", "--shadow-prefix", "--default-storage-prefix"),
)
YAML = (".yaml", ".yml")


def shipped_studies() -> dict[str, Path]:
    return {file.stem: file for file in sorted(HOME.glob("config/studies/*.yaml"))}


def targets() -> list[str]:
    """Lists the rules that only collect files. Rules that run a step are made with `use rule`."""
    texts = (file.read_text("utf-8") for file in _rule_files())
    generated = [name for name in AUDITS if issubclass(audit_class(name), ModelAudit)]
    return [*re.findall(r"(?m)^rule ([a-z]\w*):", "\n".join(texts)), *generated]


def step_rules() -> dict[str, tuple[str, str]]:
    """Maps each rule that runs a step to the name of its file and to its kind of work."""
    generated = {}
    for name in AUDITS:
        if issubclass(kind := audit_class(name), ModelAudit):
            generated[f"join_{name}"] = name, "tables"
            if not HOME.joinpath(f"workflow/rules/{name}.smk").exists():
                generated[kind.rule or f"run_{name}"] = (
                    name,
                    "inference" if kind.needs_images else "scores",
                )
    return generated | {
        rule: (file.stem, kind)
        for file in _rule_files()
        for kind, rule in re.findall(r"(?m)^use rule _(\w+) as ([a-z]\w*)", file.read_text("utf-8"))
    }


def _rule_files() -> list[Path]:
    return [SNAKEFILE, *sorted(HOME.glob("workflow/rules/*.smk"))]


def study_file(name: str) -> Path | None:
    """Returns the file of the named study, or None if the name is a target or an option."""
    if Path(name).is_file():
        return Path(name)
    if Path(name).suffix in YAML:
        raise AuditError(f"The study {name} does not exist.")
    return shipped_studies().get(name)


def take_study(arguments: list[str]) -> tuple[Path | None, list[str]]:
    """Returns the study, which may stand anywhere, and the remaining arguments."""
    places = [
        place
        for place, (before, word) in enumerate(zip(["", *arguments], arguments, strict=False))
        if before not in PATH_OPTIONS and _is_study(word, is_first=not place)
    ]
    if len(places) > 1:
        raise AuditError(f"{listing(arguments[n] for n in places)} are studies. Run one at a time.")
    rest = [word for place, word in enumerate(arguments) if place not in places]
    rules = {*targets(), *step_rules()}
    for word in sorted(leading_targets(rest) - rules):
        if "/" not in word:
            hint = suggestion(word, {*rules, *shipped_studies()})
            raise AuditError(
                f"{word!r} is neither a study nor a target.{hint} `shortcut-audit run --help` "
                "lists both."
            )
    return study_file(arguments[places[0]]) if places else None, rest


def leading_targets(arguments: list[str]) -> set[str]:
    """The words before any option, and the names of targets after it."""
    leading = takewhile(lambda word: not word.startswith("-"), arguments)
    return {*leading, *set(arguments) & set(targets())}


def _is_study(word: str, is_first: bool) -> bool:
    if word.startswith("-") or ("=" in word and not Path(word).is_file()):
        return False
    is_other_file = is_first and Path(word).is_file() and "results/" not in word
    return Path(word).suffix in YAML or word in shipped_studies() or is_other_file
