"""Follows Snakemake's log: which jobs run, how much is left, and what went wrong."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from shortcut_audit.pipeline.planning.words import step_rules
from shortcut_audit.pipeline.running.messages import INDENT, MESSAGE, PARTIAL, RESULTS_ARE, STARTED

# About how long a job of each kind takes, in jobs that only read and write tables.
WEIGHTS = {"training": 25, "encoding": 15, "describing": 15, "inference": 5, "scores": 3}
STAGES = {
    "data": "Reading the data",
    "models": "Preparing the models",
    "generators": "Training and running the generators",
    "shortcut": "Planting markers",
    "stress": "The stress test",
    "oodselect": "OODSelect",
    "report": "Writing the report",
}
NOISE = re.compile(
    r"Assuming |Using (workflow|profile|shell)|host: |Building DAG|Complete log|Elapsed time|"
    r"Provided |Rules claiming|Shutting down|Exiting because|\s*$"
)
BANNER = re.compile(r"^SNAKEMAKE\n=+\n(  .*\n)*", re.MULTILINE)
LOG = "logs/snakemake.log"
# An error of Snakemake's own fits into this many lines at the end of its log.
MOST_LINES = 20


@dataclass
class Transcript:
    lines: list[str] = field(default_factory=list)
    results: Path | None = None
    # Whether Snakemake was to run jobs, and not only to list them.
    is_a_run: bool = False
    is_partial: bool = False
    was_interrupted: bool = False
    planned: Counter[str] = field(default_factory=Counter)
    finished: Counter[str] = field(default_factory=Counter)
    running: list[str] = field(default_factory=list)
    _saved: int | None = None

    def read(self, line: str) -> None:
        if line.startswith(RESULTS_ARE):
            self.results = Path(line.removeprefix(RESULTS_ARE).rstrip("\n"))
            return
        if line.startswith(PARTIAL):
            self.is_partial = True
            return
        self.lines.append(line)
        if line.startswith((STARTED, "Nothing to be done")):
            self.is_a_run = True
            self._saved = 0 if line.startswith(STARTED) else None
        elif match := re.match(r"(\w+) +(\d+)$", line):
            self.planned[match[1]] = int(match[2]) if match[1] in self._rules else 0
        elif (match := re.match(r" *(?:local)?rule (\w+):", line)) and match[1] in self._rules:
            self.running.append(match[1])
        elif match := re.match(r"Finished jobid: \S+ \(Rule: (\w+)\)", line):
            self.finished[match[1]] += 1
            with suppress(ValueError):
                self.running.remove(match[1])
        self._save()

    @property
    def has_judged(self) -> bool:
        return bool(self.finished["judge_findings"] or self.finished["write_report"])

    @property
    def share_done(self) -> float:
        done, whole = (
            sum(n * WEIGHTS.get(self._rules[rule][1], 1) for rule, n in counts.items())
            for counts in (self.finished & self.planned, +self.planned)
        )
        return done / (whole or 1)

    @property
    def stage(self) -> str:
        if not self.running:
            return "Planning" if self.finished.total() else "Checking the study"
        file = self._rules[rule := self.running[0]][0]
        stage = STAGES.get(file, file.replace("_", " ").capitalize())
        return f"{stage} ({rule})"

    @property
    def note(self) -> str | None:
        """Returns the last line if the user should see it: a warning, or what the check found."""
        match = MESSAGE.match(self.lines[-1]) if self.lines else None
        if not match or match[2] == "Error: ":
            return None
        return match[0].partition("] ")[2] if match[2] or match[1] == "check" else None

    def failure(self) -> str:
        """Returns one message, with the cause and the cure as far as they are known."""
        text = "".join(self.lines)
        failed = re.search(r"Error in rule (\w+):(?s:.*?)log: (.*?) \(check log", text)
        log = self.results and failed and self.results / "logs" / failed[2].rpartition("logs/")[2]
        # On a cluster, a job's message is only in its own log.
        logged = log.read_text("utf-8", "replace") if log and log.is_file() else ""
        errors = [m[3] for m in MESSAGE.finditer(f"{logged}\n{text}") if m[2] == "Error: "]
        if errors and "Traceback (most recent call last)" not in errors[0]:
            return errors[0].replace(f"\n{INDENT}", "\n")
        if errors:
            return (
                f"A job stopped with an unexpected error: {errors[0].splitlines()[-1].strip()}\n"
                f"If that is not from your own code, please report it, with {log or 'the log'}."
            )
        if failed:
            return (
                f"The job {failed[1]} ended without a message, as when it runs out of memory or "
                "time. Lower --cores, or on a cluster raise its resources, and run again. "
                f"Snakemake's log is {self.results}/{LOG}."
            )
        if usage := re.search(r"^usage: (?s:.*): error: (.*)", text, re.MULTILINE):
            return f"Snakemake refuses the options: {usage[1]}. `snakemake --help` lists them."
        lines = BANNER.sub("", text).splitlines(keepends=True)
        kept = [line for line in lines if not (NOISE.match(line) or MESSAGE.match(line))]
        return "".join(kept[-MOST_LINES:]).rstrip() or "Snakemake was killed. Run again."

    def _save(self) -> None:
        """The file is begun once the run has started, so that a refused run leaves no trace."""
        if self._saved is None or not self.results:
            return
        # A full disk is for the jobs to report.
        with suppress(OSError):
            (file := self.results / LOG).parent.mkdir(parents=True, exist_ok=True)
            with file.open("a" if self._saved else "w", encoding="utf-8") as stream:
                stream.writelines(self.lines[self._saved :])
            self._saved = len(self.lines)

    @cached_property
    def _rules(self) -> dict[str, tuple[str, str]]:
        return step_rules()
