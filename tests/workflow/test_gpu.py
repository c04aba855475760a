import json
import os
import re

import pytest
import torch
import torchvision
from helpers import HOME
from PIL import Image
from worlds import LESION, PLAIN, world, write_world

from shortcut_audit.api import read_table
from shortcut_audit.models.perceptual_config import STANDARD_FILES
from shortcut_audit.pipeline.planning.accelerators import Accelerators
from shortcut_audit.pipeline.planning.resources import KINDS
from shortcut_audit.pipeline.planning.words import step_rules

# These need a language model. tests/models/test_hub.py runs their networks on the simulated GPU.
WITH_TEXTS = {"encode_texts", "propose_differences", "rank_differences"}
BRIEF = {"width": 2, "training": {"epochs": 1, "steps_per_epoch": 2}}
STEPS = {"width": 2, "steps": 2}
ONE_MODEL = {
    "name": "own",
    "dataset": {"format": "phantom", "image_size": 24, "phantom": {"patients": 40}},
    "audits": ["shortcut"],
    "models": [{"name": "small", "seeds": [0, 1, 2], **BRIEF}],
    "shortcut": {"markers": [{"size": 0.2}], "inject_p": [0]},
}
TRAINED = [f"results/own/models/shortcut/small/seed-{n}/unmarked.safetensors" for n in range(3)]
NETWORK = """
from torch import nn

def build():
    layers = nn.Conv2d(1, 3, 3), nn.ReLU(), nn.AdaptiveMaxPool2d(1), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(3, 2))
"""


@pytest.fixture
def with_a_gpu(project, monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.setenv("PYTHONPATH", str(HOME / "tests"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    return project


def simulate(project):
    with (project.folder / "src/shortcut_audit/models/devices.py").open("a") as file:
        file.write("from accelerator import find_device\n")


def most_at_once(said, rule):
    running = most = 0
    for line in said.splitlines():
        running += bool(re.match(rf" *(local)?rule {rule}:", line)) - (f"(Rule: {rule})" in line)
        most = max(most, running)
    return most


@pytest.mark.long
def test_a_stream_is_scored_on_a_gpu(with_a_gpu):
    project, folder = with_a_gpu, with_a_gpu.folder
    simulate(project)
    (folder / "nets.py").write_text(NETWORK)
    exec(NETWORK, built := {})
    torch.save(built["build"]().state_dict(), folder / "theirs.pt")
    table, dataset = write_world(world(200), folder / "images")
    (folder / "incoming").mkdir()
    table.drop(columns="Finding").assign(Week=1).to_csv(folder / "incoming/1.csv")
    model = {"name": "theirs", "factory": "nets.py:build", "weights": "theirs.pt"}
    scaling = {"size": 32, "channels": 1, "mean": 0.5, "std": 0.1}
    project.use(
        name="own",
        device="cuda",
        dataset=dataset,
        audits=["review"],
        models=[model | {"input": scaling, "output": "logits", "head": ["0", "1"]}],
        review={"images": 20, "heat_maps": 0},
        stress={"perturbations": PLAIN["perturbations"]},
        monitor={"stream": "incoming", "time": "Week"},
    )
    assert "(Rule: score_delivery)" in project.snakemake("--cores", "2")
    assert len(read_table(folder / "results/own/monitor/periods.parquet")) == 1


@pytest.mark.long
def test_every_rule_that_runs_a_network_runs_on_a_gpu(with_a_gpu):
    project, folder = with_a_gpu, with_a_gpu.folder
    simulate(project)
    torch.manual_seed(0)
    vgg = torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs["D"])
    torch.save(vgg.state_dict(prefix="features."), folder / STANDARD_FILES["lpips"])
    (folder / "nets.py").write_text(NETWORK)
    exec(NETWORK, built := {})
    (theirs := built["build"]())[-1].weight.data *= 5
    torch.save(theirs.state_dict(), folder / "theirs.pt")
    scaling = {"size": 32, "channels": 1, "mean": 0.5, "std": 0.1}
    external = {"name": "theirs", "factory": "nets.py:build", "weights": "theirs.pt"}
    networks = [{"width": 2}, {"width": 3, "mode": "transfer"}]
    (folder / "masks").mkdir()
    for patient in range(260):
        Image.fromarray(255 * LESION).save(folder / f"masks/{patient:06d}-0.png")
    masks = {"root": "masks", "anatomy": {"masks": "{stem}.png"}}
    project.use(
        name="own",
        device="cuda",
        dataset={"format": "phantom", "image_size": 32, "phantom": {"patients": 260}} | masks,
        shifts={"attribute": "scanner", "source": "A", "target": "B"},
        models=[
            {"name": "small", **BRIEF},
            external | {"input": scaling, "output": "logits", "head": ["0", "1"]},
        ],
        review={"images": 20, "heat_maps": 10, "generator": STEPS},
        repair={"model": "small", "attributes": "scanner", "trials": 1},
        shortcut={"markers": [{"size": 0.15}], "inject_p": [0]},
        generators=[{"kind": "hvae", "detail": True, **STEPS, "fine_tuning": {"steps": 2}}],
        judge=BRIEF,
        predictor=BRIEF,
        counterfactuals={"lpips": str(folder), "minimality_steps": 2}
        | {"composition_images": 2, "reversibility_images": 2},
        stress={"label_judge": BRIEF},
        explanations={"images": 2, "sampling": {"steps": 4}, "diffusion": STEPS, "guide": BRIEF}
        | {"oracles": {"name": "oracle", **BRIEF}},
        oodselect={"trials": 1, "permutations": 0}
        | {"zoo": {"networks": networks, "runs": 5, "checkpoints": 1, "steps_per_checkpoint": 2}},
    )
    said = project.snakemake("--cores", "2", "--keep-going")
    network_rules = {rule for rule, (_, kind) in step_rules().items() if KINDS[kind].network}
    unrun = network_rules - set(re.findall(r"\(Rule: (\w+)\)", said))
    assert unrun == WITH_TEXTS | {"score_delivery"}
    swaps = read_table(folder / "results/own/background/summary.parquet")
    assert "background_effect" in set(swaps["metric"])
    assert "Waiting for a GPU" not in said
    receipts = (json.loads(f.read_text()) for f in folder.glob("results/own/jobs/receipts/*"))
    assert {receipt["device"] for receipt in receipts} == {None, "a simulated GPU"}
    assert "a simulated GPU" in (folder / "results/own/report.html").read_text()


@pytest.mark.long
def test_snakemake_starts_one_job_for_each_gpu(with_a_gpu, monkeypatch):
    simulate(with_a_gpu)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    with_a_gpu.use(**ONE_MODEL)
    said = with_a_gpu.snakemake(*TRAINED, "--cores", "3")
    assert most_at_once(said, "train_marked") == 2
    assert "Waiting for a GPU" not in said


@pytest.mark.long
@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a torch that cannot use CUDA")
def test_beside_a_gpu_that_torch_cannot_use_all_cores_work_and_the_run_says_why(with_a_gpu):
    with_a_gpu.use(**ONE_MODEL)
    said = with_a_gpu.snakemake(*TRAINED, "--cores", "3")
    assert re.search("has a GPU, but networks run on the CPU, because torch .* CUDA", said)
    assert most_at_once(said, "train_marked") == 3
    assert "Waiting for a GPU" not in said
    receipts = with_a_gpu.folder.glob("results/own/jobs/receipts/*train_marked*")
    assert {json.loads(f.read_text())["device"][:16] for f in receipts} == {"the CPU, because"}


@pytest.mark.long
@pytest.mark.parametrize(
    ("setting", "given", "for_networks"),
    [
        ("cuda", "gpu_model=a100", "gpu=1 gpu_model=a100 slurm_partition=batch"),
        ("cuda", "gres=gpu:1 gpu_model=a100", "gpu=0 gres=gpu:1 slurm_partition=batch"),
        ("cuda", "gpu_partition=fast", "gpu=1 slurm_partition=fast"),
        ("cpu", "gres=gpu:1 gpu_model=a100 gpu_partition=fast", "gpu=0 slurm_partition=batch"),
    ],
)
def test_a_default_resource_steers_the_networks_alone(project, setting, given, for_networks):
    project.use(**ONE_MODEL, device=setting)
    plan = project.snakemake("-n", "--default-resources", "slurm_partition=batch", *given.split())
    asked = dict(re.findall(r"^ *(?:local)?rule (\w+):\n(?:.+\n)*? +resources:(.*)", plan, re.M))
    wanted = r"\b(?:gpu|gpu_model|gres|slurm_partition)=[^,]+"
    assert set(re.findall(wanted, asked["train_marked"])) == set(for_networks.split())
    assert set(re.findall(wanted, asked["decode"])) == {"gpu=0", "slurm_partition=batch"}


def test_with_cuda_conda_is_asked_for_that_build(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", {})
    plain = HOME / "envs/torch.yaml"
    assert Accelerators("auto", bool, in_conda=True).environment(plain) == plain
    chosen = Accelerators("cuda", bool, in_conda=True).environment(plain)
    assert set(chosen.read_text().split()) - set(plain.read_text().split()) == {"pytorch=*=cuda*"}
    assert os.environ["CONDA_OVERRIDE_CUDA"]


@pytest.mark.parametrize("named", [{"gpu": "1"}, {"gres": "gpu:1"}, {"gpu_partition": "fast"}, {}])
def test_on_a_cluster_auto_takes_a_gpu_that_a_default_names(named, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", {})
    plain, accelerators = HOME / "envs/torch.yaml", Accelerators("auto", lambda: False, True, named)
    assert accelerators.are_used == (accelerators.environment(plain) != plain) == bool(named)
