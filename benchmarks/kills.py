"""Kills the smoke study at 20 seeded moments, restarts it each time, and compares its tables.

Every other kill takes Snakemake alone, and leaves its jobs running.
"""

from measuring import main, size, tell
from studies import RUN, assert_same_tables, jobs_done, kill_moments, run, run_and_kill
from workflows import named

KILLS = size(20, 1)


def measure(folder):
    options = ["--cores", "2", "--verbose", "--config", "checkpoint_seconds=0.2"]
    command = [*RUN, named(folder, "smoke"), *options]
    for name in ("calm", "killed"):
        (folder / name).mkdir()
    calm, killed = (folder / name / "results/smoke" for name in ("calm", "killed"))
    run(command, folder / "calm")
    for moment in kill_moments(KILLS, size(jobs_done(calm), 6)):
        assert run_and_kill(command, folder / "killed", killed, moment), "it ended before the kill"
    said = run(command, folder / "killed") + (folder / "killed/killed.log").read_text()
    assert_same_tables(killed, calm)
    print(f"After {KILLS} kills, all tables are equal.")
    tell("Trainings resumed after 20 kills", said.count("resuming"), least=1, form=".0f")


if __name__ == "__main__":
    main(measure)
