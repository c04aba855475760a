"""Prints why `auto` takes the CPU, or nothing if it takes a GPU."""

from shortcut_audit.models.devices import CPU, find_device


def probe() -> None:
    device, description = find_device("auto")
    print(description if device == CPU else "")
