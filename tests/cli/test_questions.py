"""What `init` takes from real exports, what it asks about, and what it records as a guess."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
import torchvision
import yaml
from helpers import write_pictures
from publishers import PUBLISHED

from shortcut_audit.cli import main
from shortcut_audit.cli.drafting.inputs import Inputs
from shortcut_audit.cli.drafting.study import draft_study
from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.folder import Folder
from shortcut_audit.data.formats import FORMATS

RANDOM = np.random.default_rng(0)
# The files are in the order of a folder's listing, in which 10.png comes before 2.png.
NUMBERS = np.array(sorted(range(1, 61), key=str))
FILES = [f"{number}.png" for number in NUMBERS]
ROWS = np.arange(1, 61)
Y, FLAG, OTHER_FLAG = RANDOM.integers(2, size=(3, 60))
NAMES = np.array(["normal", "pneumonia"])[Y]
LOGIT = 2 * Y - 1 + 1.3 * RANDOM.normal(size=60)
P = 1 / (1 + np.exp(-LOGIT))
TOP, BEST = (P > 0.5).astype(int), np.maximum(P, 1 - P)
UPLOADS = [f"/data/upload/3/{RANDOM.bytes(4).hex()}-{file}" for file in FILES]


def draft(folder=None, **inputs):
    return yaml.safe_load(draft_study(Inputs(folder, **inputs).with_paths([])))


def write(file, /, **columns):
    pd.DataFrame(columns).to_csv(file, index=False)
    return file


@pytest.fixture
def flat(tmp_path):
    write_pictures(tmp_path / "data/images", FILES)
    return tmp_path / "data"


@pytest.fixture
def tree(tmp_path):
    write_pictures(tmp_path / "data", map("{}/{}".format, NAMES, FILES))
    return tmp_path / "data"


@pytest.mark.parametrize(
    ("columns", "path"),
    [
        ({"": ROWS, "annotation_id": ROWS, "id": ROWS, "bild": FILES}, "bild"),
        ({"image_id": ROWS, "file_name": FILES}, "file_name"),
        ({"Unnamed: 0": ROWS, "id": ROWS, "image_id": NUMBERS}, "image_id"),
        ({"": ROWS, "id": NUMBERS, "size": P}, "id"),
    ],
)
def test_a_running_number_is_not_the_path(flat, columns, path):
    write(flat / "labels.csv", **columns, label=NAMES)
    assert draft(flat)["dataset"]["path_template"] == f"images/{{{path}}}"


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"annotation_id": ROWS, "id": ROWS, "image": UPLOADS}, "'image' holds names such as"),
        ({"image_id": ROWS, "url": UPLOADS}, "'url' holds names such as"),
        ({"id": ROWS, "scan": [f"scan{n}" for n in NUMBERS]}, "--path-column"),
        ({"Nr": ROWS}, "--path-column"),
        ({"Unnamed: 0": ROWS}, "--path-column"),
        ({"image_index": ROWS - 1}, "--path-column"),
        ({"image": FILES, "prior_image": FILES[::-1]}, "'image', 'prior_image' may name"),
    ],
)
def test_a_doubtful_path_is_asked_about(flat, columns, message):
    write(flat / "labels.csv", **columns, label=NAMES)
    with pytest.raises(AuditError, match=message):
        draft(flat)


@pytest.mark.parametrize(
    ("columns", "label"),
    [
        ({"annotator": FLAG, "choice": NAMES, "lead_time": P}, "choice"),
        ({"fold": FLAG, "label_source": OTHER_FLAG, "tumourClass": NAMES}, "tumourClass"),
        ({"predicted_label": TOP, "ground_truth": Y}, "ground_truth"),
        ({"class_name": NAMES, "class_id": Y}, "class_name"),
        ({"occluded": FLAG, "visible": 1 - FLAG, "difficult": OTHER_FLAG, "label": Y}, "label"),
        ({"sex": FLAG, "Befund": NAMES}, "Befund"),
    ],
)
def test_bookkeeping_is_not_the_label(flat, columns, label):
    write(flat / "labels.csv", file=FILES, **columns)
    assert draft(flat)["dataset"]["columns"]["label"] == label


@pytest.mark.parametrize(
    "columns",
    [
        {"Gutachter": FLAG, "Befund": NAMES},
        {"smoker": FLAG, "covid_status": NAMES},
        {"smoker": FLAG, "cancer": Y},
        {"label": TOP, "true_label": Y},
        {"annotator": FLAG},
    ],
)
def test_a_doubtful_label_is_asked_about(flat, columns):
    write(flat / "labels.csv", file=FILES, **columns)
    with pytest.raises(AuditError, match="--label"):
        draft(flat)


def test_the_command_takes_the_answers(flat, tmp_path):
    write(flat / "labels.csv", Zeile=ROWS, Nr=NUMBERS, Gutachter=FLAG, Befund=NAMES)
    scores = write(tmp_path / "scores.csv", file=FILES, ours=P, theirs=BEST)
    answers = ["--path-column", "Nr", "--label", "Befund", "--scores", "ours"]
    assert main(["init", str(flat), str(scores), *answers, "--out", str(tmp_path / "s.yaml")]) == 0
    study = yaml.safe_load((tmp_path / "s.yaml").read_text())
    assert study["dataset"]["path_template"] == "images/{Nr}"
    assert (study["dataset"]["columns"], study["models"][0]["head"]) == (
        {"label": "Befund"},
        ["ours"],
    )


def test_sources_of_labels_that_disagree_are_asked_about(tree):
    write(tree / "a.csv", file=FILES, Befund=Y)
    write(tree / "sample_submission.csv", file=FILES, label=FLAG)
    assert draft(tree)["dataset"]["metadata"] == "a.csv"
    write(tree / "a.csv", file=FILES, Gutachter=FLAG)
    with pytest.raises(AuditError, match=r"different labels: a\.csv, the folders"):
        draft(tree)
    write(tree / "a.csv", file=FILES, prob=BEST, **{"class": TOP})
    with pytest.raises(AuditError, match="different labels"):
        draft(tree)
    write(tree / "a.csv", file=FILES, label=Y)
    write(tree / "b.csv", file=FILES, label=FLAG)
    with pytest.raises(AuditError, match=r"different labels: a\.csv, b\.csv"):
        draft(tree)
    assert draft(tree, table=tree / "b.csv")["dataset"]["metadata"] == str(tree / "b.csv")


@pytest.mark.parametrize("suffix", ["csv", "tsv", "txt", "xlsx"])
@pytest.mark.parametrize("ending", [".png", ""])
def test_a_missing_header_is_named_although_the_folders_could_be_classes(tmp_path, suffix, ending):
    stems = ["first", *(f"scan{number}" for number in range(59))]
    write_pictures(tmp_path, (f"part{n % 2}/{stem}.png" for n, stem in enumerate(stems)))
    table = pd.DataFrame({"file": [stem + ending for stem in stems], "label": NAMES})
    file, separators = tmp_path / f"labels.{suffix}", {"csv": ",", "tsv": "\t", "txt": " "}
    if suffix == "xlsx":
        table.to_excel(file, header=False, index=False)
    else:
        table.to_csv(file, sep=separators[suffix], header=False, index=False)
    with pytest.raises(AuditError, match=rf"labels\.{suffix}.*no header"):
        draft(tmp_path)


def test_notes_and_lists_beside_a_tree_are_no_tables(tree, tmp_path):
    (tree / "README.txt").write_text("About\n\nThese 60 images, all of adults, are free, to use.")
    (tree / "test.txt").write_text("\n".join(FILES))
    write(tree / "sizes.csv", file=FILES, width=FLAG + 32)
    assert draft(tree)["dataset"]["layout"] == "class"
    write(tree / "labels.csv", file=FILES, label=FLAG)
    assert main(["init", str(tree), "--table", "none", "--out", str(tmp_path / "s.yaml")]) == 0
    assert "layout: class" in (tmp_path / "s.yaml").read_text()


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"index": TOP, "prob": BEST}, "confidence in the predicted class"),
        ({"label": NAMES[TOP], "score": BEST.round(2)}, "confidence in the predicted class"),
        ({"answer": TOP, "value": BEST}, "confidence in the predicted class"),
        ({"prediction": TOP, "score": BEST - 0.2}, "confidence in the predicted class"),
        ({"class": TOP, "logit": abs(LOGIT) - 0.5}, "confidence in the predicted class"),
        ({"prob_0": BEST, "prob_1": 1 - BEST}, "confidence in the predicted class"),
        ({"p_true": np.where(Y, P, 1 - P)}, "confidence in the predicted class"),
        ({"prob_normal": 1 - P}, "second of two classes"),
        ({"p0": 1 - P}, "second of two classes"),
        ({"logit_resnet": LOGIT, "logit_vit": LOGIT[::-1]}, "second of two classes"),
        ({"pred": TOP, "loss": 1 - BEST, "lead_time": P}, "looks like a model's scores"),
    ],
)
def test_doubtful_scores_are_asked_about(tree, tmp_path, columns, message):
    with pytest.raises(AuditError, match=message):
        draft(tree, predictions=write(tmp_path / "scores.csv", filename=FILES, **columns))


@pytest.mark.parametrize(
    ("columns", "head", "guessed"),
    [
        ({"label": NAMES, "pred": TOP, "prob": P.round(1), "loss": BEST}, ["prob"], None),
        ({"label": Y, "prob_1": P, "prob_0": 1 - P}, ["prob_0", "prob_1"], None),
        ({"label": NAMES, "pneumonia": P, "normal": 1 - P}, ["normal", "pneumonia"], None),
        ({"label": NAMES, "logit1": LOGIT, "logit0": -LOGIT}, ["logit0", "logit1"], ["classes"]),
        ({"label": Y, "p_ill": P, "p_well": 1 - P}, ["p_ill", "p_well"], ["classes"]),
        ({"label": np.where(Y, "effusion", "normal"), "score": P}, ["score"], ["classes"]),
        ({"label": np.where(Y, "effusion", "normal"), "p_effusion": P}, ["p_effusion"], None),
    ],
)
def test_scores_are_read_and_a_guessed_order_is_recorded(tmp_path, columns, head, guessed):
    (model,) = draft(predictions=write(tmp_path / "scores.csv", **columns))["models"]
    assert (model["head"], model.get("guessed")) == (head, guessed)


def test_a_models_own_decision_is_not_the_label(tmp_path):
    file = write(tmp_path / "scores.csv", file=FILES, label=TOP, score=P)
    with pytest.raises(AuditError, match="the model's own decision"):
        draft(predictions=file)
    assert draft(predictions=file, label="label")["models"][0]["head"] == ["score"]


def test_what_a_checkpoint_states_is_no_guess(tree, tmp_path):
    state, file = torchvision.models.resnet18(num_classes=2).state_dict(), tmp_path / "model.pt"
    torch.save(state, file)
    assert draft(tree, model=file)["models"][0]["guessed"] == ["arch", "input", "classes"]
    torch.save({"state_dict": state, "classes": ["Pneumonia", "Normal"]}, file)
    assert draft(tree, model=file, arch="resnet18")["models"][0]["guessed"] == ["input"]


def test_a_program_with_fewer_outputs_than_classes_points_to_the_classes(flat, tmp_path, capfd):
    write(flat / "labels.csv", file=FILES, label=np.array(list("abcd"))[ROWS % 4])
    layers = torch.nn.Conv2d(3, 2, 3), torch.nn.AdaptiveMaxPool2d(1), torch.nn.Flatten()
    torch.jit.script(torch.nn.Sequential(*layers)).save(file := tmp_path / "model.pt")
    assert main(["init", str(flat), str(file), "--out", str(tmp_path / "s.yaml")]) == 1
    assert "If the model has fewer classes" in " ".join(
        capfd.readouterr().out.replace("#", "").split()
    )
    (model,) = yaml.safe_load((tmp_path / "s.yaml").read_text())["models"]
    assert model["guessed"] == ["input", "output", "classes"]


def test_a_named_table_keeps_the_format_or_its_masks(tmp_path):
    stems = [f"ISIC_{number}" for number in NUMBERS]
    write_pictures(tmp_path, (f"images/{stem}.jpg" for stem in stems))
    write(tmp_path / "mine.csv", lesion_id=ROWS, image_id=stems, dx=NAMES)
    dataset = draft(tmp_path, table=tmp_path / "mine.csv")["dataset"]
    assert (dataset["format"], dataset["metadata"]) == ("ham10000", "mine.csv")

    shutil.copy(tmp_path / "mine.csv", tmp_path / "HAM10000_metadata.csv")
    own = write(tmp_path / "own.csv", image=stems, label=Y)
    assert "anatomy" not in draft(tmp_path, table=own)["dataset"]
    write_pictures(tmp_path, (f"masks/{stem}_segmentation.png" for stem in stems))
    dataset = draft(tmp_path, table=own)["dataset"]
    assert dataset["columns"]["label"] == "label"
    assert dataset["anatomy"] == {"masks": "**/{stem}_segmentation.png"}


@pytest.mark.parametrize("name", ["nih", "chexpert", "isic2020", "padchest"])
def test_naming_a_formats_own_table_changes_nothing(tmp_path, name):
    root = PUBLISHED[name].write(tmp_path)
    table = next(filter(None, map(Folder(root).find, FORMATS[name].tables)))
    dataset = draft(root, table=table)["dataset"]
    assert dataset | {"metadata": None} == draft(root)["dataset"] | {"metadata": None}


@pytest.mark.parametrize("suffix", [".csv", ".tab", ".xlsm", ".csv.gz"])
def test_any_table_that_can_be_read_is_taken_for_the_predictions(tmp_path, suffix):
    (file := tmp_path / f"scores{suffix}").touch()
    assert Inputs().with_paths([file]).predictions == file
