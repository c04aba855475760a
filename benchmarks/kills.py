"""Kills the smoke study at 20 seeded moments, restarts it each time, and compares its tables.

Every other kill takes Snakemake alone, and leaves its jobs running.
"""

import sys

from forecasting import in_folder, options
from measuring import tell
from studies import RUN, assert_same_tables, jobs_done, kill_moments, run, run_and_kill

KILLS = 20


def main(folder):
    command = [*RUN, "smoke", "--cores", "2", "--verbose", "--config", "checkpoint_seconds=0.2"]
    for name in ("calm", "killed"):
        (folder / name).mkdir()
    calm, killed = (folder / name / "results/smoke" for name in ("calm", "killed"))
    run(command, folder / "calm")
    for moment in kill_moments(KILLS, jobs_done(calm)):
        assert run_and_kill(command, folder / "killed", killed, moment), "it ended before the kill"
    said = run(command, folder / "killed") + (folder / "killed/killed.log").read_text()
    assert_same_tables(killed, calm)
    print(f"After {KILLS} kills, all tables are equal.")
    return tell("Trainings that resumed", said.count("resuming"), least=1)


if __name__ == "__main__":
    sys.exit(not in_folder(options(__doc__).parse_args().folder, main))
