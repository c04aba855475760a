"""What Snakemake makes of the options, with their abbreviations and a profile's own."""

import io
from contextlib import redirect_stderr, redirect_stdout


def weakening_options(words: list[str]) -> list[str]:
    """Names the options under which a run leaves results outdated, or is a dry run."""
    from snakemake.cli import parse_args  # It is slow to import.

    try:
        with redirect_stderr(io.StringIO()), redirect_stdout(io.StringIO()):
            parser, given = parse_args(words)
    except (Exception, SystemExit):  # Snakemake refuses these options itself.
        return []
    usual = set(parser.get_default("rerun_triggers"))
    weakening = {
        "--dry-run": given.dryrun or given.executor == "dryrun",
        "--touch": given.touch or given.executor == "touch",
        "--rerun-triggers": set(given.rerun_triggers) != usual,
        "--until": given.until,
        "--omit-from": given.omit_from,
        "--allowed-rules": given.allowed_rules,
        "--batch": given.batch,
        "--consider-ancient": given.consider_ancient,
    }
    return [name for name, is_given in weakening.items() if is_given]
