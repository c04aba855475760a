"""The training loop against a conventional one, and against bare passes. Needs a quiet machine."""

import os

import numpy as np
import torch
from measuring import fastest, in_turns, main, size, tell
from PIL import Image
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder

from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.config.dataset import Pixels, Source
from shortcut_audit.data.images.files import build_array
from shortcut_audit.models.architectures import build_network
from shortcut_audit.models.config import Network, Training
from shortcut_audit.models.torch_classifier import new_classifier
from shortcut_audit.models.training import Examples, epochs

RANDOM = np.random.default_rng(0)
CORES = size(os.cpu_count(), 1)
BATCH = 32  # A study's default.
SIZE = 64  # A study's default.
FILES = size(640, 32)
DISTINCT = size(31, 3)  # The other files are links to these.
# A tenth is less than a shared machine drifts in seconds, so the turns are short and many.
TURNS = size(40, 1)


def radiographs(root):
    """8-bit grey PNG files of 1,024 px and about 400 kB, as NIH ships them."""
    paths = [f"{n % 2}/{n}.png" for n in range(FILES)]
    for n, path in enumerate(paths):
        if n >= DISTINCT:
            os.link(root / paths[n % DISTINCT], root / path)
            continue
        shapes = Image.fromarray(RANDOM.integers(30, 220, (8, 8), np.uint8)).resize((1024, 1024))
        grain = RANDOM.integers(3, size=(1024, 1024), dtype=np.uint8)
        (root / str(n % 2)).mkdir(exist_ok=True)
        Image.fromarray(np.asarray(shapes).clip(0, 250) + grain).save(root / path)
    return paths


def conventional_epoch(root, workers):
    augmented = transforms.Compose(
        [
            transforms.Resize(SIZE),
            transforms.RandomHorizontalFlip(),
            transforms.RandomCrop(SIZE, padding=4, padding_mode="edge"),
            transforms.ToTensor(),
            transforms.Normalize(0.5, 0.25),
        ]
    )
    files = ImageFolder(root, augmented, loader=Image.open)
    loader = DataLoader(files, BATCH, True, num_workers=workers, persistent_workers=workers > 0)
    network = build_network("small_cnn", 2, 64, 1, 16)
    optimiser = torch.optim.AdamW(network.parameters())

    def epoch():
        # Leave the cores to the workers where there are any: that is the faster way.
        torch.set_num_threads(1 if workers else CORES)
        for images, labels in loader:
            optimiser.zero_grad()
            cross_entropy(network(images), labels).backward()
            optimiser.step()
        torch.set_num_threads(CORES)

    return epoch


def our_epoch(arch, images, steps):
    examples = Examples(Condition(images, np.arange(FILES)), np.arange(FILES) % 2)
    classifier = new_classifier(Network(arch=arch), "ab", images.shape, 0)
    settings = Training(epochs=100, steps_per_epoch=steps, augment={"flip": True})
    return epochs(classifier, examples, settings, 0).__next__


def bare_passes(arch, steps):
    """No data, no optimiser, and in the memory layout that the loop uses."""
    network = new_classifier(Network(arch=arch), "ab", (3, SIZE, SIZE), 0).network
    images = torch.randn(BATCH, 3, SIZE, SIZE).to(memory_format=torch.channels_last)

    def passes():
        for _ in range(steps):
            network.zero_grad()
            cross_entropy(network(images), torch.arange(BATCH) % 2).backward()

    return passes


def measure(folder):
    paths = radiographs(folder)
    print(f"Mean file size: {np.mean([(folder / p).stat().st_size for p in paths]) / 1e3:.0f} kB")
    build_array(paths, Source(root=folder), Pixels(image_size=SIZE), folder / "a.npy", CORES)
    images = np.load(folder / "a.npy", mmap_mode="r")
    small = fastest(
        {
            "ours": our_epoch("small_cnn", images, FILES // BATCH),
            "no workers": conventional_epoch(folder, 0),
            "workers": conventional_epoch(folder, CORES),
        },
        rounds=5,
    )
    print("small_cnn, images a second:", {name: round(FILES / t) for name, t in small.items()})
    resnet = in_turns(
        {"ours": our_epoch("resnet18", images, 2), "bare": bare_passes("resnet18", 2)}, TURNS
    )
    print(
        "ResNet-18, images a second:",
        {n: round(2 * BATCH / np.median(t)) for n, t in resnet.items()},
    )
    overhead = np.median(resnet["ours"] / resnet["bare"])
    gain = min(small["no workers"], small["workers"]) / small["ours"]
    tell("Training's speed-up over a DataLoader", gain, least=10, form=".0f")
    tell("A ResNet-18 step, in bare passes", overhead, most=1.1)


if __name__ == "__main__":
    main(measure)
