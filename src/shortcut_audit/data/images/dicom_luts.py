"""A DICOM file's modality and VOI transformations (PS3.3 C.11.1 and C.11.2).

pydicom's own functions wrap around in an 8-bit table of over 256 entries, and they skip
functional groups.
"""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.multival import MultiValue

from shortcut_audit.data.images.depth import stretched

Values = NDArray[np.number]
DECIMAL_STRING = re.compile(r" *[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")


class Luts:
    def __init__(self, dataset: Dataset) -> None:
        self._byte_order = ">" if dataset.original_encoding[1] is False else "<"
        # An enhanced file has the transformations in the functional groups of its frame.
        self._datasets = [
            *(
                item
                for kind in ("PerFrame", "Shared")
                for group in (dataset.get(f"{kind}FunctionalGroupsSequence") or [])[:1]
                for name in ("PixelValueTransformationSequence", "FrameVOILUTSequence")
                for item in (group.get(name) or [])[:1]
            ),
            dataset,
        ]

    def modality(self, stored: Values) -> Values:
        """Applies the modality LUT. Returns `stored` itself if the file changes nothing."""
        if table := self._table("ModalityLUTSequence"):
            return _looked_up(stored, self._entries(table), table.LUTDescriptor[1])
        slope, intercept = self._number("RescaleSlope") or 1, self._number("RescaleIntercept") or 0
        return stored if (slope, intercept) == (1, 0) else stored * float(slope) + intercept

    def voi(self, values: Values) -> NDArray[np.uint8] | None:
        """Applies the VOI table or the window. Returns None if the file has neither."""
        if table := self._table("VOILUTSequence"):
            entries = self._entries(table)
            # Some tables declare 16 bits and hold 12.
            white = 2 ** max(int(entries.max()).bit_length(), 8) - 1
            return _looked_up(values, stretched(entries, 0, white), table.LUTDescriptor[1])
        centre, width = self._number("WindowCenter"), self._number("WindowWidth")
        if centre is None or width is None or width <= 0:
            return None
        if (function := self._tag("VOILUTFunction")) == "SIGMOID":
            return stretched(np.tanh(2 * (values.astype(np.float32) - centre) / width), -1, 1)
        exact = function == "LINEAR_EXACT" or width <= 1
        return stretched(values, centre - width / 2, centre + width / 2 - (not exact))

    def _table(self, keyword: str) -> Dataset | None:
        return next((table for table in self._tag(keyword) or [] if table.get("LUTData")), None)

    def _tag(self, keyword: str) -> Any:
        return next(filter(None, (dataset.get(keyword) for dataset in self._datasets)), None)

    def _number(self, keyword: str) -> float | None:
        """Parses the tag's first value from the raw text, as pydicom refuses a decimal comma."""
        elements = (dataset.get_item(keyword) for dataset in self._datasets if keyword in dataset)
        for value in (element.value for element in elements):
            value = value[0] if isinstance(value, MultiValue) else value
            text = (
                value.decode() if isinstance(value, bytes) else str("" if value is None else value)
            )
            if number := DECIMAL_STRING.match(text):
                return float(number[0].replace(",", "."))
        return None

    def _entries(self, table: Dataset) -> Values:
        count, data = table.LUTDescriptor[0] % 2**16 or 2**16, table.LUTData
        if isinstance(data, bytes):
            words = np.frombuffer(data, f"{self._byte_order}u2")
        else:
            words = np.array(data, np.uint16, ndmin=1)
        is_packed = len(words) < count and table.LUTDescriptor[2] == 8
        return (words.astype("<u2").view(np.uint8) if is_packed else words)[:count]


def _looked_up(values: Values, entries: NDArray[Any], first: int) -> NDArray[Any]:
    # A negative start is often stored as an unsigned number.
    first -= 2**16 * (first >= 2**15 and first > values.max())
    return entries[(np.rint(values).astype(np.int64) - first).clip(0, len(entries) - 1)]
