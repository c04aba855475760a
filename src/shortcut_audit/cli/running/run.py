"""Runs a study in a Snakemake of its own, and gives the exit status."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from rich.console import Console

from shortcut_audit.cli.running.display import Display, show_verdicts, verdicts_in
from shortcut_audit.cli.running.transcript import Transcript
from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.extras import require_extra
from shortcut_audit.core.files import HOME, SNAKEFILE
from shortcut_audit.pipeline.planning.words import leading_targets, take_study
from shortcut_audit.pipeline.running.messages import GATED, WATCHED
from shortcut_audit.study.files import read_study_file

# A script can tell this from an error (1) and from a wrong option (2).
GATE_STATUS = 3
# And it can tell an alarm from a verdict.
ALARM_STATUS = 4
# Shells report this status after Ctrl-C.
INTERRUPTED_STATUS = 130
# Snakemake gets this long to cancel a cluster's jobs. It would wait for local ones, which resume.
GRACE_SECONDS = 20
DRY_RUN = {"-n", "--dry-run", "--dryrun"}
STOPPED = {"fail": {"fail"}, "inconclusive": {"fail", "inconclusive"}}


def run_study(
    words: list[str], fail_on: str | None, strict: bool, cluster: str | None, verbose: bool
) -> int:
    study, words = take_study(words)
    is_gated = bool(fail_on or strict)
    if is_gated and DRY_RUN & set(words):
        print("This is a dry run, so no verdict is checked.", file=sys.stderr)
        is_gated = False
    if is_gated:
        # Snakemake takes its targets only in one row.
        place = next((n for n, word in enumerate(words) if word in leading_targets(words)), 0)
        words.insert(place, "report")
    command = [*_snakemake(study, cluster), *words]
    console, transcript = Console(stderr=True, soft_wrap=True, highlight=False), Transcript()
    with TemporaryFile("w+", errors="replace") as printed:
        status = _follow(command, is_gated, transcript, None if verbose else printed, console)
        printed.seek(0)
        if not (status or transcript.is_a_run or verbose or is_gated):
            # This was a dry run, or another of Snakemake's listings.
            sys.stderr.writelines(transcript.lines)
            shutil.copyfileobj(printed, sys.stdout)
        elif status and not transcript.is_a_run:
            # In a dry run, Snakemake writes its errors there too.
            transcript.lines += printed
    if status and transcript.was_interrupted:
        console.print("Stopped. Give the same command to go on from here.")
        return INTERRUPTED_STATUS
    if status:
        raise AuditError(transcript.failure())
    if is_gated and not transcript.is_a_run:
        raise AuditError(
            "Snakemake did not say that the results are up to date, so no gate can rest on them. "
            "Leave out the options that only list, or that silence it."
        )
    if transcript.results and transcript.is_a_run:
        # After a run for other targets, the verdicts on disk may be those of other settings.
        is_current = is_gated or transcript.has_judged or leading_targets(words) <= {"report"}
        show_verdicts(transcript.results, is_current and not transcript.is_partial)
    return _gate(transcript.results, fail_on, strict) if is_gated else 0


def with_repair(words: list[str], model: str | None, remove: list[str] | None) -> list[str]:
    """Adds the study's key `repair`. Snakemake would drop all but the last `--config`."""
    keys: dict[str, object] = {"model": model} if model else {}
    if remove:
        keys |= {"remove": remove, "attributes": [], "markers": []}
    setting = f"repair={json.dumps(keys, ensure_ascii=False)}"
    places = [n + 1 for n, word in enumerate(words) if word in ("-C", "--config")]
    if not places:
        return [*words, "--config", setting]
    return [*words[: places[-1]], setting, *words[places[-1] :]]


def _snakemake(study: Path | None, cluster: str | None) -> list[str]:
    options = ["--cores", "all"]  # A later --cores from the user overrides this one.
    if cluster:
        require_extra("cluster")
        options = ["--profile", str(HOME / "workflow" / "profiles" / cluster)]
    if study:
        read_study_file(study)  # Snakemake reads it before we do, and would show a traceback.
        options += ["--configfile", str(study)]
    # The workflow has its own lock, which a killed run does not leave behind.
    options += ["--nolock", "--rerun-incomplete", "--snakefile", str(SNAKEFILE)]
    return [sys.executable, "-m", "snakemake", *options]


def _follow(
    command: list[str],
    is_gated: bool,
    transcript: Transcript,
    printed: IO[str] | None,
    console: Console,
) -> int:
    """Runs Snakemake and returns its status. Without a file for `printed`, its log is shown."""
    environment = os.environ | {WATCHED: GATED if is_gated else "1"}
    streams = {"stdout": printed, "stderr": subprocess.PIPE}
    process = subprocess.Popen(command, env=environment, text=True, errors="replace", **streams)  # type: ignore[call-overload]

    def stop(number: int, frame: object) -> None:
        transcript.was_interrupted = True
        # A terminal sends its Ctrl-C to Snakemake too, and a second one would cut its cleanup.
        # A second SIGTERM, as when the whole group gets one, could deadlock its handler.
        if number != signal.SIGINT or not console.is_terminal:
            process.send_signal(signal.SIGINT)
        signal.alarm(GRACE_SECONDS)

    handlers = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    handlers[signal.SIGALRM] = signal.signal(signal.SIGALRM, lambda *_: process.kill())
    try:
        with process, Display(console, is_shown=bool(printed)) as display:
            for line in process.stderr:
                transcript.read(line)
                if printed:
                    display.update(transcript)
                else:
                    sys.stderr.write(line)
    finally:
        signal.alarm(0)
        for number, handler in handlers.items():
            signal.signal(number, handler)
    return process.returncode


def _gate(results: Path | None, fail_on: str | None, strict: bool) -> int:
    models = verdicts_in(results) if results else {}
    roles = {finding["role"] for model in models.values() for finding in model["findings"]}
    if "model" not in roles:
        raise AuditError("The study has no finding to pass. Add `review` to its `audits`.")
    if fail_on == "alarm":
        rows = (row for model in models.values() for row in model["findings"])
        if not (alarms := [row["verdict"] for row in rows if row["check"] == "alarm"]):
            raise AuditError("The study watches nothing. Add `monitor: {stream: FOLDER}` to it.")
        return ALARM_STATUS * ("fail" in alarms)
    verdicts = {model["verdict"] for model in models.values()}
    if fail_on and verdicts & STOPPED[fail_on]:
        return GATE_STATUS
    return int(strict and "fail" in verdicts)
