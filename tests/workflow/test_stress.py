import numpy as np
import pandas as pd
import pytest
from helpers import write_dataset
from sklearn.metrics import roc_auc_score

from shortcut_audit.api import read_table

SHIFT = "scanner-A-to-B"


def test_the_forecast_follows_from_the_prediction_files(smoke):
    folder = smoke / "predictions/stress" / SHIFT / "small/seed-0"
    source, made, validation = (
        pd.read_csv(folder / f"{n}.csv") for n in ("source", "counterfactual-truth", "validation")
    )
    assert set(validation["split"]) == {"val"}
    threshold = read_table(smoke / "stress" / SHIFT / "thresholds.parquet")["threshold"].iloc[1]
    assert 0.05 < (validation.query("label == 0")["p_1"] > threshold).mean() <= 0.1
    areas, rates = zip(
        *(
            (
                roc_auc_score(own["label"], own["p_1"]),
                (own.query("label == 0")["p_1"] > threshold).mean(),
            )
            for own in (source, made)
        ),
        strict=True,
    )
    rows = read_table(smoke / "stress/summary.parquet").query(
        "test == 'counterfactual' and generator == 'truth'"
    )
    got = rows.set_index("metric")["value"]
    assert [got["auc_change"], got["fpr_change"]] == pytest.approx(
        [*np.diff(areas), *np.diff(rates)]
    )


@pytest.mark.slow
def test_generators_that_return_their_input_or_noise_are_marked_unreliable(finished):
    results = finished.folder / "results/smoke"
    stores = results / "counterfactuals" / SHIFT / "generated"

    def doubts(generator):
        summary = read_table(results / "stress/summary.parquet")
        return summary.query("test == 'counterfactual' and generator == @generator")["unreliable"]

    assert doubts("truth").isna().all()
    originals = np.load(stores / "truth/null_edit.npy")
    noise = np.random.default_rng(0).integers(256, size=originals.shape, dtype=np.uint8)
    for name, images in (("vae", originals), ("truth", noise)):
        for file in ("counterfactual.npy", "null_edit.npy"):
            np.save(stores / name / file, images)
        (results / "jobs/checksums" / f"{(stores / name).relative_to(results)}.json").unlink()
    finished.snakemake("--forcerun", "judge", "judge_label", "find_artefacts", "predict_stress")
    assert doubts("vae").str.contains("for the source", na=False).all()
    assert doubts("truth").str.contains("does not give the image back", na=False).all()
    page = (results / "report.html").read_text()
    assert "The forecast of “vae” is unreliable" in page
    assert "Unreliable forecast for scanner B from the generator “vae”" in page


@pytest.mark.slow
def test_three_classes_and_two_shifts_of_which_one_has_no_target_labels(project, tmp_path):
    dataset = write_dataset(tmp_path / "data", 300, ("low", "middle", "high"))
    table = pd.read_csv(tmp_path / "data/labels.csv", dtype=str)
    table.loc[200:, ["Hospital", "Finding"]] = "C", ""
    table.to_csv(tmp_path / "data/labels.csv", index=False)
    brief = {"width": 2, "training": {"epochs": 1}}
    project.use(
        name="own",
        dataset=dataset | {"image_size": 16, "blank": "unlabelled"},
        shifts=[{"attribute": "site", "source": "A", "target": own, "name": own} for own in "BC"],
        models=[brief | {"name": "m", "seeds": [0, 1], "input": {"size": 24}}],
        audits=["stress"],
        generators=[{"kind": "vae", "width": 2, "steps": 5}],
        judge=brief,
        counterfactuals={"minimality_steps": 2},
        stress={"label_judge": brief, "perturbations": {"gamma": 2, "noise": []}},
    )
    project.snakemake()
    results = project.folder / "results/own"
    areas = read_table(results / "stress/summary.parquet").query("metric == 'auc_change'")
    defined = areas.groupby(["shift", "test"])["value"].count()
    assert defined["B", "real"] == defined["C", "counterfactual"] == defined["C", "confidence"] == 3
    assert defined["C", "real"] == 0
    assert set(read_table(results / "stress/agreement.parquet")["shift"].dropna()) == {"B"}
    page = (results / "report.html").read_text()
    assert "On real images of site B" in page
    assert "On real images of site C" not in page
    forecasts = read_table(results / "findings.parquet").query("check == 'forecast'")
    assert forecasts.groupby("shift")["class_name"].count().to_dict() == {"B": 0, "C": 3}
    assert page.count("external validation") == page.count("not external validation") > 0
