"""Runs Snakemake in a fork of a process that has imported it, which halves a short run."""

import atexit
import multiprocessing
import os
import sys
import tempfile
import threading

# Never our own package: a test may have edited its copy of that.
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["snakemake.cli", "pandas", "pyarrow.parquet", "pydantic.main"])


def forked_snakemake(arguments, folder):
    """The exit status, and all that was printed."""
    with tempfile.NamedTemporaryFile("r") as log:
        given = list(map(str, arguments)), folder, dict(os.environ), log.name
        process = CONTEXT.Process(target=_snakemake, args=given)
        process.start()
        process.join()
        return process.exitcode, log.read()


def _snakemake(arguments, folder, environment, log):
    from snakemake.cli import main

    os.chdir(folder)
    os.environ.update(environment)
    for stream in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream)
    sys.argv = ["snakemake", *arguments]
    try:
        main(arguments)
    finally:
        atexit._run_exitfuncs()
        for thread in threading.enumerate():  # It would wait another two seconds for its timers.
            if isinstance(thread, threading.Timer):
                thread.cancel()
