"""The harness of every benchmark. A script is a docstring, some parts, and a call of `main`:

    IMAGES = size(50_000, 100)

    def speed(folder, seed=0):
        tell("Seconds", seconds(work, data("ham10000"), IMAGES), most=5, form=".1f")
        table("By size", frame, form={"Passes": ".0%", "Images": ".0f"})

    if __name__ == "__main__":
        main(speed, memory)

    PYTHONPATH=tests python benchmarks/NAME.py [PART ...] [--tiny] [--folder DIR] [--seed 1]

A part gets an empty `folder` if it asks for one, which `--folder` keeps. Its parameters with
defaults become options. It returns nothing: `tell` and `table` record, and `print` is for details.

A full run writes figures/NAME[-PART][-OPTION].json, and exits with 1 if it misses a target. The
name has the part if there are several, and each option that is given. `python docs/figures.py`
then fills docs/measurements.md.

A tiny run takes the second value of each `size`. It works in a temporary folder, writes no figures
and has no targets. It fails on an exception, if a part records nothing, or if the part's file has a
name that it no longer records. It skips a part that asks for `data` while SHORTCUT_AUDIT_DATA is
unset.
"""

import argparse
import contextlib
import inspect
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, wait
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

HOME = Path(__file__).resolve().parents[1]
FIGURES = HOME / "benchmarks/figures"
# Read on import, so that constants can depend on it. A spawned process gets the same arguments.
IS_TINY = "--tiny" in sys.argv
# A spawned process is timed on its own, and a forked one saves importing torch again.
PROCESSES = get_context("fork" if IS_TINY else "spawn")
VERDICTS = ["fail", "inconclusive", "pass"]
# What the running part has recorded.
RECORD = {"figures": {}, "tables": {}}


class NoDataError(Exception):
    pass


def size(full, tiny):
    return tiny if IS_TINY else full


def data(name):
    if not os.environ.get("SHORTCUT_AUDIT_DATA"):
        raise NoDataError(f"set SHORTCUT_AUDIT_DATA to the folder that holds {name}/")
    return Path(os.environ["SHORTCUT_AUDIT_DATA"], name)


def tell(what, value, *, of=None, least=None, most=None, form=".2f"):
    """Records a figure, which may have a target. With `of`, the target is for `value / of`."""
    figure = {"value": value, "of": of, "least": least, "most": most}
    figure = {key: float(own) for key, own in figure.items() if own is not None}
    figure |= {"form": form, "missed": not IS_TINY and is_missed(figure)}
    assert what not in RECORD["figures"], f"{what} is told twice."
    RECORD["figures"][what] = figure
    miss = f", which misses its target of {most if least is None else least}"
    print(f"{what}: {in_words(figure)}{miss * figure['missed']}", flush=True)


def tell_share(what, marks, **target):
    """Records how many of the marks are true. The target is for their share."""
    tell(what, np.sum(marks), of=len(marks), form=".0f", **target)


def table(name, frame, form=".2f"):
    """Records a frame with one level of rows and of columns.

    `form` may be a dict by column or by row. A cell that is text stands as it is.
    """
    usual, special = (".2f", form) if isinstance(form, dict) else (form, {})
    forms = dict.fromkeys(frame.columns, usual) | special
    RECORD["tables"][name] = {
        "forms": forms,
        "rows": json.loads(frame.to_json(orient="index", double_precision=6)),
    }
    print(f"\n{name}\n{frame.round(3).to_string()}\n", flush=True)


def counted(verdicts):
    """A cell that says how many fail, are inconclusive and pass."""
    return "/".join(str(list(verdicts).count(verdict)) for verdict in VERDICTS)


def is_missed(figure):
    """A figure that could not be measured misses its target."""
    if "least" not in figure and "most" not in figure:
        return False
    value = figure["value"] / (figure.get("of", 1) or np.nan)
    return not figure.get("least", -np.inf) <= value <= figure.get("most", np.inf)


def in_words(figure):
    parts = (figure[key] for key in ("value", "of") if key in figure)
    return " of ".join(format(part, figure["form"]) for part in parts)


def main(*parts):
    parts = {part.__name__.replace("_", "-"): part for part in parts}
    given = arguments(parts)
    if root := os.environ.get("SHORTCUT_AUDIT_DATA"):
        os.environ["SHORTCUT_AUDIT_DATA"] = str(Path(root).resolve())
    pd.set_option("display.width", 250, "display.max_rows", None, "display.max_columns", None)
    missed = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = (given.folder or Path(scratch)).resolve()
        # Full runs keep their models under results/, where a tiny one must not mix with them.
        with contextlib.chdir(scratch if IS_TINY else HOME):
            for name in given.parts or parts:
                words = [Path(sys.argv[0]).stem] + [name] * (len(parts) > 1)
                missed += run_part(parts[name], words, folder, vars(given))
    if missed:
        sys.exit("Missed: " + "; ".join(missed))


def arguments(parts):
    parser = argparse.ArgumentParser(
        description=sys.modules["__main__"].__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; by default all")
    parser.add_argument("--tiny", action="store_true", help="only shows that the script runs")
    parser.add_argument("--folder", type=Path, help="keeps the studies and other files here")
    options = {name: usual for part in parts.values() for name, usual in defaults(part).items()}
    for name, usual in options.items():
        kind = {"action": "store_true"} if usual is False else {"type": type(usual)}
        parser.add_argument(f"--{name}", default=usual, **kind)
    given = parser.parse_args()
    if unknown := set(given.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()}")
    return given


def defaults(part):
    parameters = inspect.signature(part).parameters.values()
    return {own.name: own.default for own in parameters if own.default is not own.empty}


def run_part(part, words, folder, given):
    """Returns what it has missed."""
    options = {key: given[key] for key, usual in defaults(part).items() if given[key] != usual}
    name = "-".join(words + [key if own is True else str(own) for key, own in options.items()])
    if "folder" in inspect.signature(part).parameters:
        # So that a full run never takes up the results of a tiny one.
        options["folder"] = folder / size(name, f"{name}-tiny")
        options["folder"].mkdir(parents=True, exist_ok=True)
    RECORD.update(figures={}, tables={})
    measured_at = None if IS_TINY else commit()
    print(f"== {name}", flush=True)
    try:
        part(**options)
    except NoDataError as error:
        print(f"Skipped {name}: {error}.", flush=True)
        return size([f"{name}, which has no data"], [])
    assert RECORD["figures"] or RECORD["tables"], f"{name} has recorded no figure."
    file = FIGURES / f"{name}.json"
    if not IS_TINY:
        text = json.dumps({"commit": measured_at} | RECORD, indent=1, ensure_ascii=False)
        file.write_text(text + "\n", encoding="utf-8")
    elif file.exists():
        stale = names_in(json.loads(file.read_bytes())) - names_in(RECORD)
        assert not stale, f"{file.name} has {sorted(stale)}, which the script no longer records."
    return [what for what, figure in RECORD["figures"].items() if figure["missed"]]


def names_in(record):
    tables = record["tables"].items()
    return {*record["figures"], *(f"{name}: {key}" for name, own in tables for key in own["forms"])}


def commit():
    return subprocess.check_output(["git", "rev-parse", "--short", "HEAD"], text=True).strip()


def seconds(work, *arguments, **options):
    start = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - start


def in_turns(contenders, rounds):
    """Each one's times. They take turns, so that a busy moment hits all alike."""
    times = [{name: seconds(work) for name, work in contenders.items()} for _ in range(rounds)]
    return {name: np.array([one[name] for one in times]) for name in contenders}


def fastest(contenders, rounds=3):
    return {name: times.min() for name, times in in_turns(contenders, size(rounds, 1)).items()}


def time_and_memory(work, *arguments):
    """Seconds and peak MB of `work` in a new process with its children, mapped files aside."""
    with ProcessPoolExecutor(1, PROCESSES) as pool:
        process = psutil.Process(pool.submit(os.getpid).result())
        running, peak = pool.submit(seconds, work, *arguments), 0
        while not running.done():
            peak = max(peak, sum(map(own_memory, [process, *process.children(recursive=True)])))
            wait([running], timeout=0.5)
    return running.result(), peak / 1e6


def own_memory(process):
    """Pages that a fork shares with its parent count once, which they do not in the RSS."""
    try:
        fields = Path(f"/proc/{process.pid}/smaps_rollup").read_text().split()
        return 1024 * int(fields[fields.index("Pss_Anon:") + 1])
    except (OSError, ValueError):  # The process has just ended.
        return 0


def in_a_new_process(work, *arguments):
    with ProcessPoolExecutor(1, PROCESSES) as pool:
        return pool.submit(work, *arguments).result()
