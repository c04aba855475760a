import os
import re
import shutil
import sys

import pytest
from helpers import HOME, write_dataset
from studies import BIN, run

from shortcut_audit.api import read_table

PAGES = [HOME / "README.md", HOME / "config/README.md", *sorted(HOME.glob("docs/*.md"))]
BLOCK = re.compile(r"(<!-- planned only -->\n)?```sh\n(.*?)```", re.DOTALL)
# Snakemake reads this profile by itself.
PLAN = """
mkdir -p profiles/default && echo 'dry-run: true' > profiles/default/config.yaml
export MAKEFLAGS=n PIP_DRY_RUN=1 PIP_NO_DEPS=1 PIP_NO_BUILD_ISOLATION=0
"""


def follow(page, folder):
    """Runs the page's commands in one shell, and returns what they print."""
    blocks = BLOCK.findall((HOME / page).read_text())
    assert blocks
    script = "".join(f"{PLAN if planned else 'rm -rf profiles'}\n{own}" for planned, own in blocks)
    environment = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"}
    return run(["bash", "-euc", script], folder, env=environment)


def test_the_tutorials_model_fails_for_its_difference_between_sites(tmp_path):
    shutil.copytree(HOME / "docs", tmp_path / "docs")
    said = follow("docs/tutorial-model.md", tmp_path)
    findings = read_table(tmp_path / "results/audit/findings.parquet")
    verdicts = findings.query("check == 'difference'").set_index("subject")["verdict"]
    assert verdicts["site"] == "fail" != verdicts["sex"]
    assert "Do not release." in said
    assert "rule redraw" in said


@pytest.mark.parametrize(
    "page",
    [
        str(page.relative_to(HOME))
        for page in PAGES
        if "```sh" in page.read_text() and page.name != "tutorial-model.md"
    ],
)
def test_the_commands_of_a_page_succeed(page, finished):
    folder = finished.folder
    for name in ("Makefile", "pyproject.toml", "README.md"):
        shutil.copy(HOME / name, folder)
    (folder / ".venv").symlink_to(sys.prefix)
    (folder / "model.pt").touch()
    write_dataset(folder / "data/xrays", labels=("No Finding", "Effusion"))
    shutil.copytree(folder / "results/smoke/oodselect/scanner-A-to-B/zoo", folder / "DIR")
    assert "Traceback" not in follow(page, folder)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(HOME)))
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            text = file.read_text()
            headings = (re.sub(r"[^\w -]", "", own) for own in re.findall(r"(?m)^#+ (.*)", text))
            places = {own.lower().replace(" ", "-") for own in headings}
            assert anchor in places or f'name="{anchor}"' in text, f"{target}#{anchor}"
