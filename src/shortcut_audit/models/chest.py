"""The chest X-ray networks of TorchXRayVision (Cohen et al., MIDL 2022)."""

from types import ModuleType

from torch import nn

from shortcut_audit.core.extras import require_extra

# They take one channel from -1024 to 1024.
SCALING = {"mean": [0.5], "std": [1 / 2048]}


def names() -> list[str]:
    return [name for name in _models().model_urls if name.startswith(("densenet121-", "resnet50-"))]


def chest_network(name: str, classes: int) -> nn.Module:
    """With plain logits: the library's own wrappers resize the input and rescale the output."""
    if name.startswith("densenet"):
        return _models().DenseNet(num_classes=classes)
    import torchvision

    network = torchvision.models.resnet50(num_classes=classes)
    network.conv1 = nn.Conv2d(1, 64, kernel_size=7, stride=2, padding=3, bias=False)
    return network


def pathologies(name: str) -> list[str]:
    """The names of the published outputs. One that was not trained has an empty one."""
    return list(_models().model_urls[name]["labels"])


def published_network(name: str) -> nn.Module:
    return _models().get_model(name)


def _models() -> ModuleType:
    require_extra("xrv")
    from torchxrayvision import models

    return models
