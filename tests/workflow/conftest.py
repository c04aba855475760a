import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml
from helpers import HOME


@dataclass
class Project:
    """A copy of the workflow and its code, which a test may edit."""

    folder: Path
    study: str = "config/studies/smoke.yaml"

    @classmethod
    def copied_to(cls, folder):
        for name in ("workflow", "config", "envs", "src"):
            shutil.copytree(HOME / name, folder / name)
        shutil.copy(HOME / "Snakefile", folder)
        return cls(folder)

    def use(self, **study):
        self.study = "study.yaml"
        (self.folder / self.study).write_text(yaml.safe_dump(study, sort_keys=False))

    def edit(self, file, old, new):
        text = (self.folder / file).read_text()
        assert old in text
        (self.folder / file).write_text(text.replace(old, new, 1))

    def snakemake(self, *arguments, succeeds=True):
        study = ["--configfile", self.study] if self.study else []
        command = [sys.executable, "-m", "snakemake", *study, "--cores", "2", *arguments]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
        return done.stdout + done.stderr

    def rules(self, *arguments):
        """Those that Snakemake runs, or with -n would run."""
        return set(re.findall(r"^(?:local)?rule (\w+):", self.snakemake(*arguments), re.MULTILINE))


@pytest.fixture
def project(tmp_path):
    return Project.copied_to(tmp_path / "a project")


@pytest.fixture(scope="session")
def smoke(tmp_path_factory):
    project = Project.copied_to(tmp_path_factory.mktemp("smoke"))
    project.snakemake()
    return project.folder / "results" / "smoke"


@pytest.fixture
def finished(smoke, tmp_path):
    return Project(shutil.copytree(smoke.parents[1], tmp_path / "finished"))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker takes all tests of the smoke study, so that it runs once."""
    for item in (item for item in items if "smoke" in item.fixturenames):
        item.add_marker(pytest.mark.xdist_group("smoke"))
