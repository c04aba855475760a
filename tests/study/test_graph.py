import pytest

from shortcut_audit.core.errors import AuditError
from shortcut_audit.study.loading import study_from

SHIFT = {"attribute": "site", "source": "A", "target": "B"}


def study(**given):
    return study_from([], {"name": "s", "dataset": {"format": "phantom"}, **given})


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"graph": {"a": {"parents": "b"}, "b": {"parents": "a"}, "c": None}}, "a -> b -> a"),
        ({"graph": {"a": {"parents": "a"}}}, "cycle a -> a"),
        ({"graph": {"age": None, "a": {"parents": "aeg"}}}, "parent 'aeg'. Did you mean 'age'"),
        ({"graph": {"a": None}, "counterfactuals": {"interventions": "b"}}, "no node 'b'"),
        ({"graph": {"a": None}, "generators": {"kind": "flow", "guidance": {"b": 2}}}, "node 'b'"),
        ({"graph": {"site": "continuous"}, "shifts": SHIFT}, "site is continuous"),
        ({"graph": {"site": {"image": False}}, "shifts": SHIFT}, "no path leads from 'site'"),
        ({"graph": {"site": {"attribute": "ward"}}, "shifts": SHIFT}, "rename the node"),
        ({"graph": {"a": {"range": [0, 1]}}}, "only a node of kind 'continuous'"),
        (
            {"graph": {"site": None, "label": {"parents": "site"}}, "shifts": SHIFT},
            "keep their label",
        ),
        ({"generators": {"kind": "hvae", "mediation": 0}}, "needs `prior: mediator`"),
        ({"audits": "counterfactuals"}, "Or declare a `graph`"),
        ({"generators": {"kind": "diffusion"}}, "none of 'vae'"),
        ({"generators": {"kind": "gan", "beta": 2}}, "unknown key 'beta'"),
        ({"generators": "phantom", "shifts": SHIFT}, "sex and scanner"),
        ({"shifts": SHIFT, "counterfactuals": {"split": "val"}}, "of the test split"),
        (
            {
                "counterfactuals": {
                    "features": {"name": "inception", "arch": "resnet18", "pretrained": True}
                }
            },
            "taken",
        ),
    ],
)
def test_a_mistake_is_named(given, message):
    with pytest.raises(AuditError, match=message):
        study(**given)


def test_a_graph_alone_plans_an_intervention_on_each_node_that_reaches_the_image():
    graph = {"age": {"image": False}, "size": {"parents": "age"}, "idle": {"image": False}}
    planned = study(graph=graph)
    assert [own.key for own in planned.interventions] == ["do-age", "do-size"]
    assert planned.planned_audits == [
        "review",
        "acquisition",
        "discovery",
        "shortcut",
        "counterfactuals",
    ]


def test_a_shift_finds_its_node_or_becomes_a_root():
    shifts = [SHIFT, {"attribute": "sex", "source": "F", "target": "M"}]
    planned = study(graph={"hospital": {"attribute": "site"}}, shifts=shifts)
    assert [own.node for own in planned.interventions] == list(planned.nodes) == ["hospital", "sex"]
