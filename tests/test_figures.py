import importlib
import json

import pytest
from helpers import HOME


@pytest.fixture
def figures(monkeypatch):
    monkeypatch.syspath_prepend(HOME / "docs")
    return importlib.import_module("figures")


@pytest.fixture
def benchmark(figures, monkeypatch, tmp_path):
    """Runs a part as the script `toy.py` would, with its figures in `tmp_path`."""
    measuring = importlib.import_module("measuring")
    monkeypatch.setattr(measuring, "FIGURES", tmp_path)
    monkeypatch.setattr(measuring, "commit", lambda: "abc1234")

    def benchmark(part, *arguments):
        monkeypatch.setattr("sys.argv", ["toy.py", *arguments])
        monkeypatch.setattr(measuring, "IS_TINY", "--tiny" in arguments)
        measuring.main(lambda: part(measuring))

    return benchmark


def too_slow(measuring):
    measuring.tell("Seconds", 7, most=5)


def test_the_measurements_are_those_of_the_figures(figures):
    assert figures.PAGE.read_text("utf-8") == figures.page(), "run: python docs/figures.py"


def test_a_full_run_that_misses_writes_its_figures_and_fails(benchmark, tmp_path):
    with pytest.raises(SystemExit, match="Missed: Seconds"):
        benchmark(too_slow)
    written = json.loads((tmp_path / "toy.json").read_text())
    assert written["commit"] == "abc1234"
    assert written["figures"]["Seconds"]["missed"]


def test_a_tiny_run_has_no_targets_and_writes_nothing(benchmark, tmp_path):
    benchmark(too_slow, "--tiny")
    assert not list(tmp_path.iterdir())


def test_a_tiny_run_fails_without_a_figure(benchmark):
    with pytest.raises(AssertionError, match="no figure"):
        benchmark(lambda _: None, "--tiny")


def test_a_tiny_run_fails_if_a_stored_figure_is_no_longer_recorded(benchmark):
    benchmark(lambda measuring: measuring.tell("Minutes", 1))
    with pytest.raises(AssertionError, match="Minutes"):
        benchmark(too_slow, "--tiny")


def test_absent_data_skips_a_tiny_run_and_fails_a_full_one(benchmark, monkeypatch, capsys):
    monkeypatch.delenv("SHORTCUT_AUDIT_DATA", raising=False)
    benchmark(lambda measuring: measuring.data("ham10000"), "--tiny")
    assert "Skipped toy: set SHORTCUT_AUDIT_DATA" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="no data"):
        benchmark(lambda measuring: measuring.data("ham10000"))
