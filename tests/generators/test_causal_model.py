import numpy as np
import pandas as pd
import pytest
import torch
from helpers import HOME, samples_table
from scipy.special import expit, logit

from shortcut_audit.api import load_study
from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.config.graph import Intervention, Node
from shortcut_audit.data.splits import with_splits
from shortcut_audit.data.variables import values_of, variables_of
from shortcut_audit.generators.causal import CausalModel, GumbelMax
from shortcut_audit.generators.interventions import new_values
from shortcut_audit.pipeline.steps.data import harmonise

SIZE = 4000
GRAPH = {
    "size": Node(kind="continuous", parents=["age", "grade"]),
    "age": Node(kind="continuous", parents=["sex"]),
    "sex": Node(kind="binary"),
    "grade": Node(parents=["sex"]),
    "site": Node(),
}


@pytest.fixture(scope="module")
def samples():
    random = np.random.default_rng(0)
    male = random.random(SIZE) < 0.5
    age = 50 + 10 * male + random.normal(size=SIZE)
    grade = np.where(random.random(SIZE) < 0.02, "rare", np.where(male, "high", "low"))
    table = samples_table(
        [0, 1] * (SIZE // 2),
        random.choice(["train", "val", "test"], SIZE, p=[0.7, 0.1, 0.2]),
        sex=np.where(male, "M", "F"),
        age=age.astype(str),
        size=(2 * age + random.normal(size=SIZE)).astype(str),
        grade=grade,
        site=random.choice(list("ABC"), SIZE),
    )
    table.loc[:9, "size"] = table.loc[5:14, "grade"] = None
    return table


@pytest.fixture(scope="module")
def model(samples, tmp_path_factory):
    path = tmp_path_factory.mktemp("graph") / "graph.safetensors"
    CausalModel.fitted(samples, GRAPH, 0).save(path)
    return CausalModel.from_path(path)


@pytest.mark.long
@pytest.mark.parametrize("node", GRAPH)
def test_a_null_intervention_returns_every_attribute_exactly(samples, model, node):
    factual = values_of(samples, GRAPH)
    result = model.counterfactual(factual, node, factual[node], 0)
    pd.testing.assert_frame_equal(result, factual, check_exact=True)


def fixed_gumbel(*probabilities):
    """Its logits are those of the row of `probabilities` that a one-hot parent picks."""
    mechanism = GumbelMax(len(probabilities), len(probabilities[0]))
    mechanism.logits = torch.nn.Linear(len(probabilities), len(probabilities[0]), bias=False)
    mechanism.logits.weight.data = torch.tensor(probabilities).log().T
    return mechanism.double()


@pytest.mark.parametrize("rare", [0.1, 1e-6, 1e-30])
def test_abducted_noise_gives_a_rare_class_back_every_time(rare):
    torch.manual_seed(0)
    mechanism, parents = fixed_gumbel([0.6, 0.4 - rare, rare]), torch.ones(30_000, 1).double()
    values = torch.arange(30_000) % 3
    assert torch.equal(mechanism.predict(mechanism.abduct(values, parents), parents), values)


def test_discrete_counterfactuals_have_their_closed_form():
    torch.manual_seed(0)
    mechanism, (before, after) = fixed_gumbel([0.9, 0.1], [0.5, 0.5]), torch.eye(2).double()
    values = torch.arange(200_000) % 2
    noise = mechanism.abduct(values, before.expand(200_000, 2))
    result = mechanism.predict(noise, after.expand(200_000, 2)).double()
    assert result[values == 1].mean() == 1
    assert result[values == 0].mean() == pytest.approx((0.5 - 0.1) / 0.9, abs=0.01)


@pytest.mark.long
def test_a_flow_inverts_its_abduction(model):
    mechanism, ages = model.mechanisms["age"], torch.linspace(30, 80, 50).double()
    parents = torch.eye(2).double().repeat(25, 1)
    torch.testing.assert_close(mechanism.predict(mechanism.abduct(ages, parents), parents), ages)


def test_an_intervention_reaches_descendants_and_nothing_else(samples, model):
    factual = values_of(samples, GRAPH).query("sex == 'F' and grade == 'low'")
    result = model.counterfactual(factual, "sex", pd.Series("M", factual.index), 0)
    assert (result["age"] - factual["age"] - 10).abs().mean() < 0.3
    assert (result["size"] - factual["size"] - 20).abs().mean() < 0.7
    assert (result["grade"] == "high").mean() > 0.95
    assert result["size"].isna().equals(factual["size"].isna())
    assert result["site"].equals(factual["site"])
    older = model.counterfactual(factual, "age", factual["age"] + 1, 0)
    assert older["age"].equals(factual["age"] + 1)
    assert older[["sex", "grade"]].equals(factual[["sex", "grade"]])


def check_intensity_equation(samples, graph):
    """i = 64 + 191 sigmoid(2 t - 5 + 0.5 n), with n ~ N(0, 1)."""
    model = CausalModel.fitted(samples, graph, 0)
    factual, result = model.intervene(samples, Intervention(node="thickness"), "test", 0)
    free = logit((factual["intensity"] - 64) / 191)
    true = 64 + 191 * expit(free + 2 * (result["thickness"] - factual["thickness"]))
    assert (true - factual["intensity"]).abs().mean() > 40
    assert (true - result["intensity"]).abs().mean() < 1.5
    parents = torch.from_numpy(model.variables["thickness"].encode(factual["thickness"])).double()
    noise = model.mechanisms["intensity"].abduct(torch.tensor(factual["intensity"].array), parents)
    true_noise = (free - 2 * factual["thickness"] + 5) / 0.5
    assert np.abs(noise.detach().numpy()[:, 0] - true_noise).mean() < 0.08


@pytest.mark.long
@pytest.mark.parametrize("bounds", [(64, 255), None])
def test_the_flows_recover_the_intensity_equation(bounds):
    random = np.random.default_rng(0)
    thickness = 0.5 + random.gamma(10, 1 / 5, 20_000)
    intensity = 64 + 191 * expit(2 * thickness - 5 + 0.5 * random.normal(size=20_000))
    # With few validation rows, chance would choose among the early, rough fits.
    splits = ["train"] * 15_000 + ["val"] * 4000 + ["test"] * 1000
    samples = samples_table(
        [0] * 20_000, splits, thickness=thickness.astype(str), intensity=intensity.astype(str)
    )
    graph = {
        "thickness": Node(kind="continuous"),
        "intensity": Node(kind="continuous", parents=["thickness"], range=bounds),
    }
    check_intensity_equation(samples, graph)


@pytest.mark.long
def test_the_flows_recover_it_from_morphomnist_too(real_data):
    path = HOME / "config/studies/morphomnist.yaml"
    study = load_study(path, data_root=real_data / "morphomnist")
    split = study.dataset.split.model_copy(update={"train": 0.6, "val": 0.3, "test": 0.1})
    samples = with_splits(harmonise(study.dataset.source)["rows"], split, 0)
    check_intensity_equation(samples, study.nodes)


@pytest.mark.parametrize("node", ["site", "age", "grade"])
def test_new_values_come_from_another_class_or_bin_of_the_held_out_rows(samples, node):
    values = values_of(samples.query("split == 'test'"), GRAPH)[node].dropna()
    drawn = new_values(samples, GRAPH, Intervention(node=node), "test", 0)
    variable = variables_of(samples, GRAPH)[node]
    assert drawn.index.equals(values.index)
    assert drawn.isin(values).all()
    assert (variable.bins(drawn, values) != variable.bins(values, values)).all()


@pytest.mark.parametrize(
    ("name", "node", "message"),
    [
        ("site", Node(kind="binary"), "binary node site has these values"),
        ("site", Node(kind="continuous"), r"row of s0000.png \('.'\).*not a number"),
        ("age", Node(), "Set its kind to continuous"),
        ("age", Node(kind="continuous", range=(0, 55)), "leaves its range"),
        ("aeg", Node(), "Did you mean 'age'"),
    ],
)
def test_a_node_that_does_not_fit_its_data_is_named(samples, name, node, message):
    with pytest.raises(AuditError, match=message):
        variables_of(samples, {name: node})


def test_a_node_of_the_label_keeps_the_order_of_the_classes():
    samples = samples_table([1, 0], "train").assign(class_name=["effusion", "normal"])
    graph = {"finding": Node(attribute="label")}
    assert variables_of(samples, graph)["finding"].levels == ["normal", "effusion"]
