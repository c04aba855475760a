"""The published weights are too large for a test, so these are random ones in their layout."""

import numpy as np
import pytest
import torch
import torchvision
from helpers import write_dataset
from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3

from shortcut_audit.api import AuditError, read_table
from shortcut_audit.models.perceptual import fetch_standard
from shortcut_audit.models.perceptual_config import STANDARD_FILES


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weights")
    torch.manual_seed(0)
    vgg = torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs["D"])
    torch.save(vgg.state_dict(prefix="features."), folder / STANDARD_FILES["lpips"])
    # The class insists on loading weights, after it has built its layers.
    network = FeatureExtractorInceptionV3.__new__(FeatureExtractorInceptionV3)
    with pytest.raises(FileNotFoundError):
        network.__init__("random", ["2048"], folder / "absent")
    for module in (m for m in network.modules() if isinstance(m, torch.nn.Conv2d)):
        torch.nn.init.kaiming_normal_(module.weight)
    torch.save(network.state_dict(), folder / STANDARD_FILES["inception"])
    return folder


@pytest.mark.slow
def test_a_graph_study_names_metrics_apart_if_the_weights_are_not_the_published(
    project, weights, tmp_path
):
    project.use(
        name="own",
        dataset=write_dataset(tmp_path / "data") | {"image_size": 32},
        audits=["counterfactuals", "explanations"],
        models={"name": "m", "width": 2, "input": {"size": 48}, "training": {"epochs": 1}},
        explanations={
            "images": 2,
            "cone": False,
            "masked": True,
            "sampling": {"steps": 5},
            "diffusion": {"width": 2, "steps": 2},
            "oracles": {"name": "o", "width": 2, "training": {"epochs": 1}},
        },
        graph={"site": "binary"},
        generators=[{"kind": "gan", "width": 2, "steps": 2, "temperature": 0}],
        judge={"width": 2, "training": {"epochs": 1}},
        counterfactuals={"inception": str(weights), "lpips": str(weights), "minimality_steps": 2}
        | {"composition_images": 2, "reversibility_images": 2},
    )
    project.snakemake()
    results = project.folder / "results/own"
    summary = read_table(results / "counterfactuals/summary.parquet")
    scores = summary.query("generator == 'gan'").groupby("metric")["value"].first()
    assert not {"fid", "kid", "composition_lpips"} & set(scores.index)
    assert (scores[["fid_inception_custom", "composition_lpips_custom"]] > 0).all()
    assert np.load(results / "features/inception_custom/real.npy").shape[1] == 2048
    explained = read_table(results / "explanations/explanations.parquet")
    distances = ["lpips_custom", "diversity_lpips_custom", "embedding_inception_custom"]
    assert (explained[distances] > 0).all(axis=None)
    assert "FID in the features of inception_custom" in (results / "report.html").read_text()


def test_weights_of_another_network_are_refused(weights, tmp_path):
    with pytest.raises(AuditError, match=r"does not fit counterfactuals\.lpips"):
        fetch_standard("lpips", weights / STANDARD_FILES["inception"], tmp_path / "w.safetensors")
