import pytest
from helpers import HOME

from shortcut_audit.core.errors import AuditError
from shortcut_audit.study.loading import load_study

BASE = "name: a\ndataset: {format: phantom}\n"


@pytest.fixture
def load(tmp_path):
    def load(text, **overrides):
        (tmp_path / "study.yaml").write_text(text)
        return load_study(tmp_path / "study.yaml", **overrides)

    return load


@pytest.mark.parametrize("path", sorted(HOME.glob("config/**/*.yaml")), ids=lambda p: p.stem)
def test_shipped_studies_are_valid_and_named_after_their_file(path):
    assert load_study(path).name == {"config": "phantom"}.get(path.stem, path.stem)


def test_name_and_dataset_are_enough(load):
    assert load(BASE).planned_audits == ["review", "acquisition", "discovery", "shortcut"]


def test_labels_stay_the_text_they_were(load):
    study = load("name: a\ndataset: {root: x, classes: {no: [No, 007], yes: [1.10, on]}}")
    assert study.dataset.classes == {"no": ["No", "007"], "yes": ["1.10", "on"]}


def test_choices_are_read_in_any_letter_case(load):
    text = """
        name: a
        device: CUDA
        audits: [Review, Shortcut]
        dataset: {format: NIH, root: x, channels: Grey, split_map: {old: Train}}
        generators: [VAE, {kind: HVAE, prior: Mediator}]
        shortcut: {markers: [Side, {kind: Ruler, position: Center}]}
        models:
          - {name: own, weights: x.onnx, output: Logits,
             input: {size: 64, mean: 0, std: 1, order: BGR}}
    """
    assert load(text) == load(text.lower())


def test_data_root_overrides_the_root(load):
    assert str(load("name: a\ndataset: {root: x}", data_root="y").dataset.root) == "y"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BASE + "modles: []", r"unknown key 'modles'. Did you mean 'models'\? Allowed: name"),
        (BASE + "device: gpu", "device: .*'cuda'.*but got 'gpu'"),
        (BASE + "models: [{name: a, training: {epochs: 0}}]", r"models\[0\].training.epochs"),
        (BASE + "models: [{name: a}, {name: A}]", "given twice"),
        (BASE + "audits: [stress]", "needs a shift"),
        (BASE + "shifts: {attribute: s, source: A, target: a}", "both source and target"),
        (BASE + "name: b", "given twice"),
        ("name: ../a\ndataset: {format: phantom}", "becomes a file name"),
        ("name: a\ndataset: {format: nih}", "needs `root`"),
        ("name: a\ndataset: {format: phantom, split: {train: 0.8}}", "add up to 1"),
        ("name: a", "dataset: this key is required"),
        ("", "not a study"),
    ],
)
def test_a_mistake_is_named(load, text, message):
    with pytest.raises(AuditError, match=message):
        load(text)
