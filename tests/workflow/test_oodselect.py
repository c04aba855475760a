import numpy as np
import pandas as pd
import pytest
from helpers import ENCODER, PROPOSER, write_dataset
from PIL import Image

from shortcut_audit.api import AuditError, load_study, read_table
from shortcut_audit.audits.oodselect.config import Proposal, Ranking
from shortcut_audit.audits.oodselect.standalone import import_zoo
from shortcut_audit.audits.oodselect.steps.networks import propose_differences, rank_differences
from shortcut_audit.audits.oodselect.zoo import Zoo
from shortcut_audit.core.files import write_text
from shortcut_audit.data.config.dataset import Pixels, Source
from shortcut_audit.pipeline.steps.models import fetch_hub_model

SHIFT, SMOKE = "scanner-A-to-B", "config/studies/smoke.yaml"


@pytest.mark.long
def test_a_zoo_grows_without_training_what_it_has(finished):
    folder = finished.folder / "results/smoke/oodselect" / SHIFT
    before = Zoo.load(folder / "zoo")
    finished.edit(
        SMOKE, "runs: 15,", "networks: [{mode: transfer}, {width: 4}, {width: 8}], runs: 15,"
    )
    assert {"train_heads", "train_zoo"} & finished.rules("zoo_predictions") == {"train_heads"}
    after = Zoo.load(folder / "zoo")
    assert after.models["mode"].tolist() == ["transfer"] * 30 + ["finetune"] * 60
    np.testing.assert_array_equal(after.correct[30:], before.correct)

    exported = import_zoo(folder / "predictions", None, None).zoo
    names = exported.models["model_id"].str.removesuffix("_predictions").str.partition("/")[2]
    assert exported.models["family"].nunique() == after.models["family"].nunique()
    assert exported.samples["path"].tolist() == after.samples["path"].tolist()
    order = pd.Index(names).get_indexer(after.models["model_id"])
    np.testing.assert_array_equal(exported.correct[order], after.correct)
    np.testing.assert_array_equal(
        exported.models["id_accuracy"][order], after.models["id_accuracy"]
    )

    finished.edit(SMOKE, "runs: 15,", "runs: 20,")
    plan = finished.snakemake("zoo", "-n")
    assert plan.count("shard=1") == 3
    assert "shard=0" not in plan


def test_the_report_shows_the_search_and_saves_its_figures(smoke):
    page = (smoke / "report.html").read_text()
    assert all(
        word in page for word in ("Farthest", "Shuffled null", "probit scale", "fine detail")
    )
    figures = sorted((smoke / "figures").glob("oodselect-*.pdf"))
    assert [file.read_bytes()[:4] for file in figures] == [b"%PDF"] * 2


@pytest.mark.slow
def test_a_model_is_scored_on_a_selection_from_elsewhere(finished):
    results = finished.folder / "results/smoke"
    listed = read_table(results / "oodselect" / SHIFT / "zoo/samples.parquet")[::3]
    file = finished.folder / "theirs.csv"
    listed.assign(file_path="/data/" + listed["path"])[["file_path", "label"]].to_csv(file)
    finished.edit(SMOKE, "oodselect:\n", "oodselect:\n  subsets: theirs.csv\n")
    finished.snakemake()
    stored = pd.read_csv(results / "predictions/subsets" / SHIFT / "small/seed-0.csv")[::3]
    scores = read_table(results / "oodselect" / SHIFT / "model_scores.parquet")
    (accuracy,) = scores.query("subset == 'theirs' and metric == 'accuracy'")["value"]
    assert accuracy == pytest.approx(((stored["p_1"] >= 0.5) == stored["label"]).mean())
    assert f"On the {len(listed)} samples of theirs, r is" in (results / "report.html").read_text()


@pytest.mark.slow
def test_texts_go_from_a_table_to_a_report_and_audits_of_images_refuse_them(project, tmp_path):
    random = np.random.default_rng(0)
    moods = {"good": ["lovely", "fine", "odd"], "bad": ["awful", "poor", "odd"]}
    things = ["room", "meal", "film", "<script>book</script>"]
    rows = [
        (
            f'The {random.choice(things)} was "{random.choice(moods[mood])}",\nreview {n}',
            mood,
            forum,
        )
        for n, (mood, forum) in enumerate([(m, f) for m in moods for f in "xy"] * 60)
    ]
    table = pd.DataFrame([*rows, rows[0], ("", "bad", "x")], columns=["Review", "Mood", "Forum"])
    table.to_csv(tmp_path / "reviews.csv", index=False)
    project.use(
        name="own",
        dataset={
            "root": str(tmp_path),
            "metadata": "reviews.csv",
            "columns": {"text": "Review", "label": "Mood"},
            "attributes": {"forum": "Forum"},
        },
        shifts={"attribute": "forum", "hold_out_each": ["x", "y"]},
        oodselect={"permutations": 2, "zoo": {"encoders": ENCODER, "steps_per_checkpoint": 5}},
    )
    project.snakemake()
    results = project.folder / "results/own"
    assert not (results / "images.npy").exists()
    assert read_table(results / "samples.parquet")["text"].tolist() == table["Review"][:-1].tolist()
    assert read_table(results / "excluded.parquet").to_numpy().tolist() == [["row_243", "no text"]]
    assert len(read_table(results / "checks/duplicates.parquet")) == 1
    for forum in "xy":
        zoo = Zoo.load(results / f"oodselect/forum-{forum}/zoo")
        assert set(zoo.samples["forum"]) == {forum}
        assert zoo.correct.mean() > 0.65
    page = (results / "report.html").read_text()
    assert "selected texts of forum y" in page
    assert "&lt;script&gt;book" in page
    for target in ("shortcut", "stress"):
        assert f"{target!r} needs images" in project.snakemake(target, "-n", succeeds=False)
    with pytest.raises(AuditError, match="'counterfactuals' needs images"):
        load_study(project.folder / project.study, audits="counterfactuals")


@pytest.mark.slow
def test_real_models_caption_propose_and_rank_a_planted_colour_cast_first(tmp_path):
    source = Source(**write_dataset(tmp_path, 24))
    rows = pd.read_csv(tmp_path / "labels.csv").rename(columns={"File": "path"})
    rows = rows.assign(sample_id=rows["path"], group_id=rows["path"], _selected=rows.index < 12)
    for path, tinted in zip(rows["path"], rows["_selected"], strict=True):
        grey = np.asarray(Image.open(tmp_path / path))[..., None]
        Image.fromarray(np.uint8(grey * ([0.6, 1, 0.6] if tinted else [1] * 3))).save(
            tmp_path / path
        )
    captioner, proposer, ranker = (tmp_path / f"{role}.txt" for role in "cpr")
    write_text(fetch_hub_model("HuggingFaceTB/SmolVLM-256M-Instruct"), captioner)
    write_text(fetch_hub_model(PROPOSER), proposer)
    write_text(fetch_hub_model("google/siglip-base-patch16-224"), ranker)
    shared = (source, Pixels(image_size=224), 0, "cpu")
    proposal = Proposal(captions=2, proposals=3)
    proposed = propose_differences(proposal, *shared, captioner, proposer, rows)
    captions, proposals = proposed.captions, proposed.proposals
    assert captions["caption"].str.contains("green").tolist() == captions["selected"].tolist()
    assert 1 <= len(proposals) <= 3

    colours = [f"an image with a {colour} tint" for colour in ("red", "blue", "green", "yellow")]
    phrases = [*colours, "a black and white image", "a ruler", "a sharp image", "dark hair"]
    table = rank_differences(
        "s", Ranking(phrases=phrases, tested=50), *shared, ranker, rows, proposed
    )
    assert set(table["phrase"]) == {*phrases, *proposals["phrase"]}
    assert set(table["n"]) == {10}
    own = table[table["origin"] == "study"]
    assert own["phrase"].iloc[[0, -1]].tolist() == [colours[2], "a black and white image"]
    assert own["p_adjusted"].iloc[0] < 0.05
    assert own["value"].iloc[-1] < 0
