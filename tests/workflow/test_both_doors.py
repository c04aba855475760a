"""Each bad input gets the same error, or the same findings, from a call and from a study."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from forking import forked_snakemake
from PIL import Image
from scipy.special import expit, logit, softmax
from worlds import world

from shortcut_audit.api import SNAKEFILE, AuditError, audit, audit_predictions, load_study
from shortcut_audit.core.tables import read_table
from shortcut_audit.core.user_code.functions import users_function
from shortcut_audit.edits.config import Perturbations
from shortcut_audit.pipeline.steps.check import check

RANDOM, COUNT = np.random.default_rng(0), 600
SICK = np.arange(COUNT) % 2
# The index has the row numbers that a spreadsheet would show.
TABLE = pd.DataFrame(
    {
        "y": SICK,
        "p": expit(2 * (2 * SICK - 1) + 1.5 * RANDOM.normal(size=COUNT)),
        "site": RANDOM.choice(["A", "B"], COUNT),
        "patient": (np.arange(COUNT) // 2 + 1).astype(str),
    },
    np.arange(COUNT) + 2,
)
WORDS = TABLE.assign(y=np.where(SICK, "Effusion", "No Finding"))
SEVEN = np.arange(COUNT) % 7
SOFTMAX = pd.DataFrame(
    softmax(RANDOM.normal(size=(COUNT, 7)) + 3 * np.eye(7)[SEVEN], 1), TABLE.index
)
COLUMNS = [f"p_{number}" for number in range(7)]
DAYS = pd.Series(pd.date_range("2020-01-01", periods=COUNT), TABLE.index)
# The first images, whose brightness shows the label.
IMAGES = (RANDOM.normal(100, 20, (80, 32, 32)) + 30 * SICK[:80, None, None]).astype(np.uint8)
NO_EDITS = {kind: [] for kind, _ in Perturbations()}
DEFAULT_NOISE = {kind: [] for kind in NO_EDITS if kind != "noise"}
SMOOTH = world(240, shares=(0, 0))
NETWORKS = """
import torch

def sound(batch):
    return 30 * (batch.mean(dim=(1, 2, 3)) - 0.45)

def module(function, **attributes):
    return type("Net", (torch.nn.Module,), {"forward": staticmethod(function), **attributes})

plain = module(sound)
hates_noise = module(
    lambda batch: 32 * batch[..., 12:20, 12:20].mean(dim=(1, 2, 3))
    - 13
    - 9 * (batch.diff(n=2).abs().mean(dim=(1, 2, 3)) > 0.03)
)
scaled_twice = module(lambda batch: sound(batch / 255))
pair = module(lambda batch: (sound(batch), batch.mean(dim=(1, 2))))
segmenting = module(lambda batch: batch)
detecting = module(lambda batch: [{"boxes": image[0, :2, :4]} for image in batch])
broken = module(lambda batch: sound(batch) / 0 * 0)
named = module(
    lambda batch: torch.stack([0 * sound(batch), sound(batch)], 1),
    classes=["No Finding", "Effusion"],
)

class Learning(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("seen", torch.zeros(1))

    def forward(self, batch):
        self.seen += batch.mean()
        return sound(batch)
"""


@dataclass
class Case:
    # Words of the error, or a check with the verdict that it has to give.
    expected: str | tuple[str, str]
    table: pd.DataFrame = field(default_factory=TABLE.copy)
    scores: list[str] = field(default_factory=lambda: ["p"])
    label: str | list[str] = "y"
    group: str | None = "patient"
    attribute: str = "site"
    # The keys of the model, which are arguments of the call too.
    model: dict = field(default_factory=dict)
    training: pd.DataFrame | None = None
    network: str | None = None
    images: np.ndarray | list = field(default_factory=IMAGES.copy)
    perturbations: dict = field(default_factory=NO_EDITS.copy)


def with_cell(column, value, table=TABLE):
    return table.assign(**{column: table[column].mask(table.index == 7, value)})


CASES = {
    "scores that are read backwards": Case("List `classes` in the model's order", WORDS),
    "a threshold for a score of the healthy class": Case(
        "would apply to the second class",
        TABLE.assign(y=np.where(SICK, "melanoma", "benign"), p_benign=1 - TABLE["p"]),
        ["p_benign"],
        model={"threshold": 0.3},
    ),
    "logits as probabilities": Case("Set `output` to logits", TABLE.assign(p=logit(TABLE["p"]))),
    "probabilities as logits": Case(
        "Set `output` to probabilities", model={"output": "logits", "multi_label": True}
    ),
    "percentages": Case("Divide them by 100", TABLE.assign(p=100 * TABLE["p"])),
    "a missing score": Case("row 7 .*there is no score", with_cell("p", np.nan)),
    "a slip in one score": Case("row 7 .*from 0 to 1", with_cell("p", 1.5)),
    "scores that barely vary": Case("nearly the same", TABLE.assign(p=0.5 + TABLE["p"] / 1000)),
    "five folds": Case(
        "several models or folds",
        TABLE.assign(**{f"fold{n}": TABLE["p"] ** (1 + n / 10) for n in range(5)}),
        [f"fold{n}" for n in range(5)],
    ),
    "a regression": Case("That is a regression", TABLE.assign(y=(40 * TABLE["p"]).round(1))),
    "a regression on whole numbers": Case("a regression", TABLE.assign(y=TABLE.index % 60)),
    "too few outputs": Case("`classes` has 3", TABLE.assign(y=TABLE.index % 3)),
    "outputs in another order": Case(
        "far better in the order", TABLE.assign(y=6 - SEVEN).join(SOFTMAX.add_prefix("p_")), COLUMNS
    ),
    "one-hot classes as tasks": Case(
        "one-hot",
        TABLE.assign(z=1 - SICK, p=logit(TABLE["p"]), q=-logit(TABLE["p"])),
        ["p", "q"],
        ["y", "z"],
        model={"output": "logits"},
    ),
    "a word for a missing label": Case("a class, or a missing label", with_cell("y", "n/a", WORDS)),
    "rounded patients": Case("has been rounded", with_cell("patient", "1.23E+17")),
    "dates that could be either": Case(
        "cannot be told for sure",
        TABLE.assign(day=DAYS.mask(DAYS.dt.day > 12, DAYS.iloc[0]).dt.strftime("%d/%m/%Y")),
        attribute="day",
    ),
    "a rounded softmax": Case(
        ("auc", "pass"), TABLE.assign(y=SEVEN).join(SOFTMAX.round(2).add_prefix("p_")), COLUMNS
    ),
    "tasks whose scores are in another order": Case(
        ("auc", "pass"),
        TABLE.assign(
            Edema=SICK, Mass=SEVEN < 3, p_Edema=TABLE["p"], p_Mass=SOFTMAX[[0, 1, 2]].sum(axis=1)
        ).astype({"Mass": int}),
        ["p_Mass", "p_Edema"],
        ["Edema", "Mass"],
    ),
    "a split that is not mentioned": Case(
        ("split", "inconclusive"), TABLE.assign(split=np.repeat(["train", "test"], COUNT // 2))
    ),
    "training patients in another spelling": Case(
        ("leakage", "fail"), training=pd.DataFrame({"patient": [f"{n:04d}" for n in range(1, 30)]})
    ),
    "merged cells of patients": Case(
        ("blank_groups", "inconclusive"), TABLE.assign(patient=TABLE["patient"].mask(SICK == 1))
    ),
    "20 rows that stand 30 times each": Case(
        ("subgroup", "inconclusive"), TABLE.head(20).iloc[np.arange(COUNT) % 20], group=None
    ),
    "images that are scaled twice": Case("nearly the same", network="scaled_twice"),
    "a model that returns a pair": Case("returns 2 things", network="pair"),
    "a segmentation": Case("a segmentation, which is not audited", network="segmenting"),
    "a detector": Case("a detection, which is not audited", network="detecting"),
    "outputs that are no numbers": Case("are not numbers", network="broken"),
    "a model that learns": Case(r"Call model\.eval", network="Learning"),
    "a known score that is missed": Case(
        "should give", network="plain", model={"known": {"0.png": 0.99}}
    ),
    "a model with names, on copies of 10 images": Case(
        ("auc", "inconclusive"),
        WORDS,
        group=None,
        network="named",
        images=IMAGES[np.arange(80) % 10],
    ),
    "two guessed grey scales": Case(
        ("grey_scale", "inconclusive"),
        network="plain",
        images=[image.astype(np.uint16) * (16, 256)[n < 40] for n, image in enumerate(IMAGES)],
    ),
    **{
        f"noise that is {name}": Case(
            ("perturbation", verdict),
            TABLE.head(240).assign(y=SMOOTH.labels),
            network="hates_noise",
            images=images,
            perturbations=DEFAULT_NOISE | declared,
        )
        for name, verdict, images, declared in [
            ("in no image", "pass", SMOOTH.images, {}),
            ("declared", "fail", SMOOTH.images, {"noise": Perturbations().noise}),
            ("in a third of the images", "fail", [*IMAGES, *SMOOTH.images[80:]], {}),
        ]
    },
}


def from_a_call(case, table):
    options = {key: value for key, value in case.model.items() if key != "multi_label"}
    if not case.network:
        given = table, case.label, case.scores, case.attribute, case.group
        return audit_predictions(*given, training=case.training, **options).findings
    given = table["file"], table["y"], table[[case.attribute]], case.group and table[case.group]
    quick = {"perturbations": case.perturbations, "heat_maps": 0, "progress": False}
    quick |= {"acquisition": False, "discovery": False}
    model = users_function(f"nets.py:{case.network}")()
    return audit(model, *given, **quick, **options).findings


def from_a_study(case, table):
    table.to_csv("table.csv", index=False)
    is_multi_label = isinstance(case.label, list)
    columns = {"group": case.group, "label": None if is_multi_label else case.label}
    dataset = {"columns": columns, "attributes": {case.attribute: case.attribute}, "split": "test"}
    dataset["tasks"] = case.label if is_multi_label else None
    model = {"predictions": "table.csv", "head": case.scores, "output": "probabilities"}
    if case.network:
        dataset |= {"root": ".", "metadata": "table.csv", "image_size": 32}
        columns["path"] = "file"
        model = {"factory": f"nets.py:{case.network}", "output": "logits"}
        model["input"] = {"size": 32, "channels": 1, "mean": 0, "std": 1}
    if case.training is not None:
        case.training.to_csv(model.setdefault("trained_on", "training.csv"))
    study = {
        "name": "study",
        "dataset": dataset,
        "models": [{"name": "model"} | model | case.model],
    }
    study |= {"audits": ["review"], "stress": {"perturbations": case.perturbations}}
    Path("study.yaml").write_text(yaml.safe_dump(study))
    check(load_study("study.yaml"), check_device=False, thorough=True)
    findings = "results/study/findings.parquet"
    arguments = [findings, "--snakefile", SNAKEFILE, "--configfile", "study.yaml", "--cores", "1"]
    status, said = forked_snakemake(arguments, Path.cwd())
    assert status == 0, said[-8000:]
    return read_table(findings)


@pytest.mark.long
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_both_doors_give_the_same_error_or_the_same_findings(case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = case.table
    if case.network:
        Path("nets.py").write_text(NETWORKS)
        table = table.head(len(case.images)).assign(
            file=[f"{n}.png" for n in range(len(case.images))]
        )
        for image, file in zip(case.images, table["file"], strict=True):
            Image.fromarray(image).save(file)
    if isinstance(case.expected, str):
        endings = []
        for door in (from_a_call, from_a_study):
            with pytest.raises(AuditError, match=case.expected) as error:
                door(case, table)
            # A study also names its file and its `input`, and a call its arguments.
            message = re.split(r"\): |\n- (?:\S+: )?", str(error.value))[-1]
            endings.append(re.sub(r"Check (its `input`|the images' size).*", "", message))
        assert endings[0] == endings[1]
        return
    columns = ["task", "check", "subject", "verdict"]
    called, studied = (
        door(case, table)[columns].sort_values(columns, ignore_index=True)
        for door in (from_a_call, from_a_study)
    )
    pd.testing.assert_frame_equal(called, studied)
    check_name, verdict = case.expected
    assert set(called.loc[called["check"] == check_name, "verdict"]) == {verdict}
