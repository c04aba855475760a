import numpy as np
import onnx
import pytest

from shortcut_audit.models.finished.sources import made_from
from shortcut_audit.study.finished import Finished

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
    return {file.as_posix() for file in made_from(Finished(**DECLARED | model))}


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
