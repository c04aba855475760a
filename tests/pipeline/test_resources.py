import re
import tomllib

import pandas as pd
import pytest
from helpers import HOME

from shortcut_audit.core.extras import EXTRAS
from shortcut_audit.pipeline.planning.accelerators import Accelerators
from shortcut_audit.pipeline.planning.resources import KINDS, ResourceRequests
from shortcut_audit.study.schema import Study

STUDY = Study(name="a", dataset={"format": "phantom"})


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("resource", ["mem_mb", "runtime"])
def test_a_need_grows_with_the_data_and_with_each_retry(kind, resource, tmp_path):
    need = ResourceRequests(STUDY, rows := tmp_path / "rows.parquet", Accelerators("cpu", bool)).of(
        kind
    )[resource]
    before = need({}, 1)
    pd.DataFrame({"path": range(50_000)}).to_parquet(rows)
    assert before < need({}, 1) < need({}, 2) < need({}, 3)


def test_every_rule_declares_its_needs_and_only_a_network_asks_for_a_gpu():
    text = "".join(file.read_text() for file in HOME.glob("workflow/rules/*.smk"))
    rules = re.findall(r"(?ms)^use rule _(\w+) as ([a-z].*?)(?=^\S|\Z)", text)
    assert len(rules) > 60
    # The template has one, and so have the two rules that are made for each audit of a model.
    assert text.count("shell:") == 3
    for kind, rule in rules:
        assert KINDS[kind].network == bool(
            re.search(r"device=study.device|NETWORK|LOADED_GENERATOR", rule)
        )
        assert ("localrule: True" in rule) == rule.startswith(("fetch_", "strict"))


def test_the_message_for_an_extra_names_what_the_extra_installs():
    declared = tomllib.loads((HOME / "pyproject.toml").read_text())["project"]
    extras = declared["optional-dependencies"]
    assert set(extras) - {"dev"} == set(EXTRAS)
    for name, packages in EXTRAS.items():
        told, installed = (
            {re.search(r"[\w-]+", own)[0] for own in listed}
            for listed in (packages.values(), extras[name])
        )
        assert told == installed
