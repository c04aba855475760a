"""The studies and targets that a command line can name."""

import re
from pathlib import Path

from shortcut_audit.core.errors import AuditError, suggestion
from shortcut_audit.core.home import HOME, SNAKEFILE

# People put these Snakemake options first. Each number is how many values the option takes.
# After any other option, a word may be that option's value.
LEADING_OPTIONS = {"-n": 0, "--dry-run": 0, "-c": 1, "--cores": 1}


def shipped_studies() -> dict[str, Path]:
    return {file.stem: file for file in sorted(HOME.glob("config/studies/*.yaml"))}


def targets() -> list[str]:
    """Lists the rules that only collect files. Rules that run a step are made with `use rule`."""
    return _rules(r"^rule ([a-z]\w*):")


def _rules(pattern: str) -> list[str]:
    files = [SNAKEFILE, *sorted(HOME.glob("workflow/rules/*.smk"))]
    return re.findall(pattern, "\n".join(file.read_text("utf-8") for file in files), re.MULTILINE)


def study_file(name: str) -> Path | None:
    """Returns the file of the named study, or None if the name is a target or an option."""
    if Path(name).is_file():
        return Path(name)
    if Path(name).suffix in (".yaml", ".yml"):
        raise AuditError(f"The study {name} does not exist.")
    return shipped_studies().get(name)


def take_study(arguments: list[str]) -> tuple[Path | None, list[str]]:
    """Returns the study, and the remaining arguments."""
    position = 0
    while position < len(arguments) and arguments[position] in LEADING_OPTIONS:
        position += 1 + LEADING_OPTIONS[arguments[position]]
    word = arguments[position] if position < len(arguments) else ""
    is_result = Path(word).suffix not in ("", ".yaml", ".yml") and (position or "results/" in word)
    study = None if is_result else study_file(word)
    rest = arguments[:position] + arguments[position + bool(study) :]
    _check_targets(rest[position:])
    return study, rest


def _check_targets(arguments: list[str]) -> None:
    rules = _rules(r"^(?:rule|use rule \w+ as) ([a-z]\w*)")
    for word in arguments:
        if word.startswith("-"):
            return
        if word not in rules and "/" not in word:
            hint = suggestion(word, {*rules, *shipped_studies()} - {word})
            raise AuditError(
                f"{word!r} is not a target.{hint} Name the study first, and then its targets: "
                "`shortcut-audit run --help` lists both."
            )
