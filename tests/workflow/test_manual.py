import os
import re
import shutil
import sys

import pytest
from helpers import HOME
from studies import BIN, run

from shortcut_audit.api import read_table

PAGES = [
    str(page.relative_to(HOME))
    for pattern in ("README.md", "CHANGELOG.md", "config/*.md", "docs/**/*.md")
    for page in sorted(HOME.glob(pattern))
]
# The tutorial continues the README, so they share one example and one run of its study.
INTRODUCTION = ["README.md", "docs/tutorial.md"]
BLOCK = re.compile(r"(<!-- planned only -->\n)?```(sh|python)\n(.*?)```", re.DOTALL)
# Snakemake reads this profile by itself.
DRY_RUN = """
mkdir -p profiles/default && echo 'dry-run: true' > profiles/default/config.yaml
export MAKEFLAGS=n PIP_DRY_RUN=1 PIP_NO_DEPS=1 PIP_NO_BUILD_ISOLATION=0
"""


@pytest.fixture
def follow(monkeypatch, capsys):
    """Runs a page's shell and Python blocks in a folder, and returns each with what it printed."""

    def follow(page, folder):
        for name in ("Makefile", "pyproject.toml", "README.md"):
            shutil.copy(HOME / name, folder)
        monkeypatch.chdir(folder)
        monkeypatch.syspath_prepend(folder)
        names, printed = {}, {}
        for planned, language, code in BLOCK.findall((HOME / page).read_text()):
            if language == "python":
                exec(code, names)  # In this process, which saves importing torch again.
                printed[code] = capsys.readouterr().out
            else:
                start = DRY_RUN if planned else "rm -rf profiles\n"
                printed[code] = run(["bash", "-euc", start + code], folder)
            assert "Traceback" not in printed[code]
        return printed

    monkeypatch.setenv("PATH", str(BIN), prepend=os.pathsep)
    sys.modules.pop("nets", None)  # Other tests have a module of this name too.
    yield follow
    sys.modules.pop("nets", None)


def output_of(words, printed):
    (output,) = (output for code, output in printed.items() if words in code)
    return output


@pytest.mark.long
def test_the_example_gets_the_verdicts_that_the_readme_and_the_tutorial_state(follow, project):
    folder = project.folder
    shutil.copytree(HOME / "docs", folder / "docs")
    readme, tutorial = (follow(page, folder) for page in INTRODUCTION)

    for call in ("audit(", "audit_predictions("):
        assert output_of(call, readme) == "fail\n"
    assert sum("print(result.verdict)  # fail" in code for code in readme) == 2
    assert "Decisions by Hospital" in (folder / "report.html").read_text()

    assert "rule score_review" in output_of("run own.yaml", readme)
    assert "ours: fail" in output_of("--fail-on", readme)
    assert "Do not release." in output_of("--fail-on", readme)
    findings = read_table(folder / "results/audit/findings.parquet")
    verdicts = findings.query("check == 'difference'").set_index("subject")["verdict"]
    assert verdicts["site"] == "fail" != verdicts["sex"]
    assert "rule redraw" in output_of("redraw", tutorial)
    assert "rule repair_model" in output_of("repair audit.yaml", tutorial)
    assert "rule repair_model" in output_of("repair own.yaml", readme)


@pytest.mark.long
@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if p not in INTRODUCTION and BLOCK.search((HOME / p).read_text())],
)
def test_the_examples_of_a_page_succeed(page, follow, finished):
    folder = finished.folder
    (folder / ".venv").symlink_to(sys.prefix)
    shutil.copytree(folder / "results/smoke/oodselect/scanner-A-to-B/zoo", folder / "DIR")
    assert follow(page, folder)


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_somewhere(page):
    page = HOME / page
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            text = file.read_text()
            headings = (re.sub(r"[^\w -]", "", own) for own in re.findall(r"(?m)^#+ (.*)", text))
            places = {own.lower().replace(" ", "-") for own in headings}
            assert anchor in places or f'name="{anchor}"' in text, f"{target}#{anchor}"
