import pytest

from shortcut_audit.api import AuditError
from shortcut_audit.study.loading import study_from


def study(**given):
    models = [{"name": "a"}, {"name": "b"}]
    return study_from([], {"name": "x", "dataset": {"format": "phantom"}, "models": models} | given)


def test_explanations_are_planned_only_when_asked_for():
    asked = [{}, {"explanations": None}, {"audits": "explanations"}]
    assert ["explanations" in study(**own).planned_audits for own in asked] == [False, True, True]


def test_a_cone_brings_a_run_without_it_and_each_run_its_controls():
    assert [
        run.key for run in study(explanations={"subjects": "b"}).audit("explanations").plan.runs
    ] == [
        *("b.p0.cone.x0", "b.p0.no-cone.x0"),
        *("b.untrained.cone.x0", "b.untrained.no-cone.x0", "unguided"),
    ]


def test_the_ablation_has_four_runs_for_each_subject_and_none_is_its_own_oracle():
    plan = study(explanations={"ablation": True, "oracles": ["a", "b"]}).audit("explanations").plan
    assert len({run.key for run in plan.runs if run.method == "guided"}) == 8
    assert [[o.model for o in plan.oracles_of(own)] for own in plan.subjects] == [["b"], ["a"]]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"subjects": "c"}, "names the model 'c'"),
        ({"oracles": "a"}, "no model is an oracle of its own"),
        ({"oracles": {"name": "b"}}, "has the name of a model"),
        ({"inject_p": 10}, "no model is trained at that rate"),
        ({"inject_p": 100, "marker": "ruler"}, "none of 'corner'"),
        ({"diffusion": {"pretrained": "some/model", "steps": 5}}, "remove 'steps'"),
        ({"diffusion": {"pretrained": "true"}}, "name on the hub"),
        ({"sampling": {"start": 0.01}}, "fewer than two"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message):
    with pytest.raises(AuditError, match=message):
        study(explanations=settings)
