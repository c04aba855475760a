"""The form of the lines that a run writes, so that the command can find them in Snakemake's log."""

import logging
import re

# The command sets this variable. The Snakefile then names its results, and ends with the command.
WATCHED = "SHORTCUT_AUDIT_WATCHED"
RESULTS_ARE = "[run] The results are in "
STARTED = "[run] Started."
# The variable has this value if the exit status is to rest on the verdicts.
GATED = "gated"
PARTIAL = "[run] The options may leave results outdated."
LEVELS = {logging.WARNING: "Warning: ", logging.ERROR: "Error: "}
INDENT = "  "
MESSAGE = re.compile(rf"^\[([^\]\n]*)\] (Warning: |Error: )?(.*(?:\n{INDENT}.*)*)", re.MULTILINE)


class JobFormatter(logging.Formatter):
    """A message starts with its job's title, and its further lines are indented."""

    def __init__(self, title: str) -> None:
        super().__init__()
        self._title = title

    def format(self, record: logging.LogRecord) -> str:
        text = super().format(record).replace("\n", f"\n{INDENT}")
        return f"[{self._title}] {LEVELS.get(record.levelno, '')}{text}"
