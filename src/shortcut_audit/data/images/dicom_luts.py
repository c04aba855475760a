"""A DICOM file's modality and VOI transformations (PS3.3 C.11.1 and C.11.2).

pydicom's own wrap around in an 8-bit table of over 256 entries, and skip functional groups.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.multival import MultiValue

from shortcut_audit.data.images.depth import DEPTHS, stretched

Values = NDArray[np.number]


class Luts:
    def __init__(self, dataset: Dataset) -> None:
        self._byte_order = ">" if dataset.original_encoding[1] is False else "<"
        # An enhanced file has them in the functional groups of its frame.
        self._places = [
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
        """`stored` itself, where the file changes nothing."""
        if tables := self._tag("ModalityLUTSequence"):
            return _looked_up(stored, self._entries(tables[0]), tables[0].LUTDescriptor[1])
        slope, intercept = self._number("RescaleSlope") or 1, self._number("RescaleIntercept") or 0
        return stored if (slope, intercept) == (1, 0) else stored * float(slope) + intercept

    def voi(self, values: Values) -> NDArray[np.uint8] | None:
        """None where the file has neither a table nor a window."""
        if tables := self._tag("VOILUTSequence"):
            entries, (_, first, bits) = self._entries(tables[0]), tables[0].LUTDescriptor
            # Some tables declare 16 bits and hold 12.
            depth = min(own for own in (bits, *DEPTHS) if int(entries.max()) < 2**own)
            return _looked_up(values, stretched(entries, 0, 2**depth - 1), first)
        centre, width = self._number("WindowCenter"), self._number("WindowWidth")
        if centre is None or width is None or width <= 0:
            return None
        if (function := self._tag("VOILUTFunction")) == "SIGMOID":
            return stretched(np.tanh(2 * (values.astype(np.float32) - centre) / width), -1, 1)
        exact = function == "LINEAR_EXACT" or width <= 1
        return stretched(values, centre - width / 2, centre + width / 2 - (not exact))

    def _tag(self, keyword: str) -> Any:
        return next(filter(None, (place.get(keyword) for place in self._places)), None)

    def _number(self, keyword: str) -> float | None:
        """The first of its values, from the raw text: pydicom refuses a decimal comma."""
        elements = (place.get_item(keyword) for place in self._places if keyword in place)
        for value in (element.value for element in elements):
            value = value[0] if isinstance(value, MultiValue) else value
            text = (
                value.decode() if isinstance(value, bytes) else str("" if value is None else value)
            )
            if text := text.partition("\\")[0].strip(" \0"):
                return float(text.replace(",", "."))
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
    return entries[(np.rint(values).astype(np.int64) - first).clip(0, len(entries) - 1)]
