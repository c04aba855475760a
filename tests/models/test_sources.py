import numpy as np
import onnx
import pytest

from shortcut_audit.api import AuditError
from shortcut_audit.core.user_code.functions import users_function
from shortcut_audit.models.external.config import ExternalModel
from shortcut_audit.models.external.sources import model_files, require_watched
from shortcut_audit.pipeline.planning.inputs import has_new_revision

DECLARED = {"name": "m", "output": "logits", "input": {"size": 32, "mean": 0, "std": 1}}
CODE = {
    "nets.py": "import torch\ndef build():\n    from parts.blocks import Block",
    "parts/__init__.py": "",
    "parts/blocks.py": "from . import scale\nimport loose.act",
    "loose/act.py": "from ..parts import blocks",
    "parts/scale.py": "",
    "unused.py": "",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in CODE.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)


def sources(**model):
    return {file.as_posix() for file in model_files(ExternalModel(**DECLARED | model))}


@pytest.mark.parametrize("factory", ["nets.py:build", "nets:build"])
def test_a_factory_is_made_from_all_of_the_users_modules_that_it_imports(factory):
    assert sources(factory=factory) == set(CODE) - {"unused.py"}


def test_an_installed_factory_is_made_from_its_package():
    assert any(name.endswith("json/decoder.py") for name in sources(factory="json.tool:main"))


def test_a_hub_folder_is_made_from_every_file():
    assert sources(hub="parts") == {name for name in CODE if name.startswith("parts/")}


def test_an_onnx_model_is_made_from_its_external_weights_too():
    weights = onnx.numpy_helper.from_array(np.ones(1000, np.float32), "w")
    model = onnx.helper.make_model(onnx.helper.make_graph([], "g", [], [], [weights]))
    onnx.save(model, "m.onnx", save_as_external_data=True, location="w.bin")
    assert sources(weights="m.onnx") == {"m.onnx", "w.bin"}


@pytest.mark.parametrize(
    "code",
    [
        "from loose import act",
        "import sys\nsys.path.insert(0, 'loose')\nimport act",
        "import importlib\nimportlib.import_module('loose.act')",
    ],
)
def test_a_module_is_watched_however_it_is_reached(code, tmp_path):
    (tmp_path / "parts/far.py").write_text(code)
    assert "loose/act.py" in sources(factory="parts/far.py:build")


def test_a_module_whose_name_is_computed_is_refused(tmp_path):
    (tmp_path / "far.py").write_text("build = __import__('un' + 'used').__dir__")
    users_function("far.py:build")
    with pytest.raises(AuditError, match=r"loads .*unused\.py in a way that we cannot follow"):
        require_watched(ExternalModel(**DECLARED, factory="far.py:build"))


def test_a_newer_revision_in_the_hubs_cache_is_noticed(tmp_path):
    (tmp_path / "cache/refs").mkdir(parents=True)
    (note := tmp_path / "note.txt").write_text(str(tmp_path / "cache/snapshots/abc"))
    for revision in ("abc", "def"):
        (tmp_path / "cache/refs/main").write_text(revision)
        assert has_new_revision("owner/model", note) == (revision == "def")
