"""The installed command."""

import argparse
import logging
import os
import shlex
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import NoReturn

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.extras import require_extra
from shortcut_audit.core.home import HOME, SNAKEFILE
from shortcut_audit.pipeline.planning.words import shipped_studies, study_file, take_study, targets
from shortcut_audit.study.files import read_study_file


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="shortcut-audit", description="Audit image classifiers.")
    parser.add_argument("--version", action="version", version=version("shortcut-audit"))
    commands = parser.add_subparsers(dest="command", required=True)
    init = commands.add_parser("init", help="look at a folder of images, and draft a study for it")
    init.add_argument("folder", type=Path, metavar="DIR")
    init.add_argument("--table", type=Path, help="the metadata table, if it is not found")
    init.add_argument("--out", type=Path, default=Path("study.yaml"), help="default: study.yaml")
    check = commands.add_parser("check", help="check a study against its data, and run nothing")
    check.add_argument("study", type=Path)
    check.add_argument("--config", nargs="+", default=[], metavar="KEY=VALUE")
    commands.add_parser(
        "run",
        help="run a study, or the built-in one",
        usage="%(prog)s [STUDY] [TARGET ...] [--strict] [--on slurm|generic] [SNAKEMAKE OPTIONS]",
        description="Runs Snakemake on a study file or a shipped study, on all cores unless "
        "--cores is given. With --strict, a finding that fails gives the exit status 1. With "
        "--on, the jobs go to a cluster.",
        epilog=f"Targets: {', '.join(targets())}. Shipped studies: {', '.join(shipped_studies())}.",
    )
    _select_options(commands.add_parser("select", help="run OODSelect on a zoo, without a study"))
    args, rest = parser.parse_known_args(argv)
    try:
        if args.command == "run":
            _run(rest)
        args = parser.parse_args(argv)
        if args.command == "init":
            return _init(args.folder, args.table, args.out)
        if args.command == "select":
            return _select(args)
        return _check(study_file(str(args.study)) or args.study, args.config)
    except AuditError as error:
        print(error, file=sys.stderr)
        return 1


def _select_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="a zoo, or one folder of prediction CSVs per run")
    add("--out", type=Path, default=Path("oodselect"), help="default: oodselect")
    add("--sizes", type=int, nargs="+", help="default: 5, 10, 25, 50 and 75%% of the pool")
    add("--loss", choices=["r", "r2"], help="seek an inverse correlation (r, default) or none (r2)")
    add("--trials", type=int, help="the number of Optuna trials for each size")
    add("--steps", type=int, help="the number of solver steps in each trial")
    add("--permutations", type=int, help="repeats of the search for the null; 0 for none")
    add("--controls", type=int, help="repeats of the search on held-out source samples")
    add("--split-by", choices=["run", "family"], help="what the test models differ in")
    add("--keep-class-shares", action="store_true", help="keep the pool's class proportions")
    add(
        "--subset", type=Path, nargs="+", default=[], metavar="CSV", help="also score these subsets"
    )
    add("--target-env", type=int, metavar="N", help="the held-out environment; default: the last")
    add(
        "--source-envs",
        type=int,
        nargs="+",
        metavar="N",
        help="the source environments; default: all but the target",
    )
    add("--name", help="the dataset's name in the selection files; default: the name of DIR")
    add("--seed", type=int, default=0)


def _select(args: argparse.Namespace) -> int:
    from shortcut_audit.audits.oodselect.config import Search
    from shortcut_audit.audits.oodselect.files.standalone import select_in
    from shortcut_audit.audits.oodselect.report.selection import selection_text
    from shortcut_audit.core.validation import validated

    logging.basicConfig(format="%(message)s")
    logging.getLogger("shortcut_audit").setLevel(logging.INFO)
    search_options = {key: getattr(args, key) for key in Search.model_fields}
    search = validated(Search, search_options, "The options are not valid:")
    subsets_and_envs = args.subset, args.target_env, args.source_envs
    selection = select_in(args.folder, args.out, search, args.seed, args.name, *subsets_and_envs)
    print(f"{selection_text(selection)}\nThe tables and selections are in {args.out}.")
    return 0


def _run(arguments: list[str]) -> NoReturn:
    parser = argparse.ArgumentParser(prog="shortcut-audit run", allow_abbrev=False)
    parser.add_argument("--strict", action="store_true")
    parser.add_argument("--on", choices=["slurm", "generic"])
    options, arguments = parser.parse_known_args(arguments)
    snakemake_options = ["--cores", "all"]  # A later --cores from the user overrides this one.
    if options.on:
        require_extra("cluster")
        snakemake_options = ["--profile", str(HOME / "workflow" / "profiles" / options.on)]
    study, arguments = take_study(arguments)
    if study:
        read_study_file(study)  # Snakemake reads it before we do, and would show a traceback.
        snakemake_options += ["--configfile", str(study)]
    # The workflow has its own lock, which a killed run does not leave behind.
    snakemake_options += ["--nolock", "--rerun-incomplete", "--snakefile", str(SNAKEFILE)]
    strict_target = ["strict"] * options.strict
    command = [sys.executable, "-m", "snakemake", *snakemake_options, *strict_target]
    # Snakemake replaces this process, so that signals reach it directly.
    os.execv(sys.executable, [*command, *arguments])


def _init(folder: Path, table: Path | None, out: Path) -> int:
    from shortcut_audit.cli.drafting.writing import draft_study
    from shortcut_audit.core.files import write_text

    if out.exists():
        raise AuditError(f"{out} exists already. Name another file with --out.")
    if not folder.is_dir():
        raise AuditError(f"{folder} is not a folder. Name the one that holds the images.")
    logging.disable(logging.WARNING)  # The check below repeats what still applies to the draft.
    try:
        text = draft_study(folder, table.absolute() if table and table.exists() else table)
    finally:
        logging.disable(logging.NOTSET)
    write_text(text, out)
    print(text, flush=True)
    failed = _check(out, [])
    action = "Correct it as said above" if failed else "Read it"
    print(f"Wrote {out}. {action}, then: shortcut-audit run {shlex.quote(str(out))}")
    return failed


def _check(path: Path, settings: list[str]) -> int:
    from shortcut_audit.pipeline.planning.choice import (
        chosen_study,  # --help need not wait for pandas
    )
    from shortcut_audit.pipeline.planning.jobs import check_study
    from shortcut_audit.study.loading import overrides_from

    study = chosen_study([path], overrides_from(settings), path)
    return 0 if check_study(study, check_device=True, thorough=True) else 1
