"""Classes that a training script saves. pickle has to find them under their module's name."""

import enum

import torch


class Settings(dict):
    class Stage(enum.Enum):
        FIT = 1


class History(list):
    pass


class Marked(torch.Tensor):
    pass
