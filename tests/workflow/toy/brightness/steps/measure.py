from pathlib import Path

import pandas as pd

from shortcut_audit.core.tables import write_table
from shortcut_audit.data.images.array import open_images


def main(images: Path, levels: Path) -> None:
    write_table(pd.DataFrame({"level": open_images(images).mean(axis=(1, 2, 3))}), levels)
