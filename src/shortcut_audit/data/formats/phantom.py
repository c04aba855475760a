"""The synthetic phantom, whose table is simulated rather than read."""

from shortcut_audit.data.formats.base import Format

PHANTOM = Format(
    path_template="{path}",
    label="disease",
    labelling={"classes": {"healthy": ["absent"], "disease": ["present"]}},
    group="patient",
    attributes={"scanner": "scanner", "sex": "sex"},
)
