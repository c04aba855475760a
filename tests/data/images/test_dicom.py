import imagecodecs
import numpy as np
import pytest
from helpers import dicom, encoded, picture, rows_of, shown, values
from PIL import Image
from pydicom import Dataset, uid

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.images.picture import UnreadableError

TWIN = np.asarray(picture()).astype(int)
WINDOW = {"WindowCenter": [128, 9], "WindowWidth": [256, 9]}
MONOCHROME1 = {"PhotometricInterpretation": "MONOCHROME1"}


def table(entries, first, bits):
    item = Dataset()
    item.add_new("LUTDescriptor", "US", [len(entries), first, bits])
    item.add_new("LUTData", "US", [int(entry) for entry in entries])
    return [item]


def words(entries, first, packed):
    (item,) = table(entries, first, 8)
    item.add_new("LUTData", "OW", np.array(entries, "u1" if packed else "<u2").tobytes())
    return [item]


def group(**sequences):
    item = Dataset()
    for name, tags in sequences.items():
        (inner := Dataset()).update(tags)
        setattr(item, name, [inner])
    return [item]


ENCODINGS = {
    "plain": (TWIN * 4095 // 255, {}),
    "window": (TWIN * 4 + 1000, {"WindowCenter": 1510.5, "WindowWidth": 1021}),
    "rescale, then window": (
        TWIN * 2 + 600,
        {"RescaleSlope": 0.5, "RescaleIntercept": -300, **WINDOW},
    ),
    "window, then inversion": (255 - TWIN, MONOCHROME1 | WINDOW),
    "one inversion": (255 - TWIN, {**MONOCHROME1, **WINDOW, "PresentationLUTShape": "INVERSE"}),
    "modality LUT": (
        265 - TWIN,
        {"ModalityLUTSequence": table(range(255, -1, -1), 10, 16), **WINDOW},
    ),
    "VOI LUT": (TWIN + 50, {"VOILUTSequence": table(np.arange(256) * 257, 50, 16)}),
    "12 bits in a 16-bit LUT": (TWIN, {"VOILUTSequence": table(np.arange(256) * 16.06, 0, 16)}),
    "long 8-bit LUT": (TWIN * 16, {"VOILUTSequence": words(np.arange(4096) // 16, 0, False)}),
    "packed 8-bit LUT": (TWIN * 16, {"VOILUTSequence": words(np.arange(4096) // 16, 0, True)}),
    "LUT that starts below 0": (
        TWIN,
        {
            "RescaleSlope": 1,
            "RescaleIntercept": -100,
            "VOILUTSequence": table(range(256), 65436, 8),
        },
    ),
    "empty LUT": (TWIN, {"VOILUTSequence": [Dataset()], **WINDOW}),
    "empty rescale": (TWIN, {"RescaleSlope": None, "RescaleIntercept": None, **WINDOW}),
    "enhanced": (
        TWIN * 2 + 600,
        {
            "NumberOfFrames": 1,
            "SharedFunctionalGroupsSequence": group(
                PixelValueTransformationSequence={"RescaleSlope": 0.5, "RescaleIntercept": -300}
            ),
            "PerFrameFunctionalGroupsSequence": group(FrameVOILUTSequence=WINDOW),
        },
    ),
}


@pytest.mark.parametrize("name", ENCODINGS)
def test_the_display_pipeline_gives_the_picture_back(name):
    stored, tags = ENCODINGS[name]
    assert np.abs(shown(dicom(stored.astype(np.uint16), **tags)) - TWIN).max() <= 1


def test_a_window_with_a_decimal_comma():
    content = dicom((TWIN * 4 + 1000).astype(np.uint16), WindowCenter=1510.5, WindowWidth=1021)
    assert np.abs(shown(content.replace(b"1510.5", b"1510,5")) - TWIN).max() <= 1


def test_signed_values():
    content = dicom((TWIN - 1000).astype(np.int16), RescaleSlope=1, RescaleIntercept=1000, **WINDOW)
    assert (shown(content) == TWIN).all()


TALL_PIXELS = {
    "aspect": {"PixelAspectRatio": [2, 1]},
    "spacing": {"PixelSpacing": [0.5, 0.25]},
    "spacing first": {"PixelSpacing": [0.5, 0.25], "PixelAspectRatio": [1, 1]},
    "detector": {"ImagerPixelSpacing": [0.2, 0.1], "PixelSpacing": [0, 0]},
    "enhanced": {
        "SharedFunctionalGroupsSequence": group(PixelMeasuresSequence={"PixelSpacing": [2, 1]})
    },
}


@pytest.mark.parametrize("window", [WINDOW, {}], ids=["window", "none"])
@pytest.mark.parametrize("name", TALL_PIXELS)
def test_pixels_that_are_not_square_are_shown_in_proportion(name, window):
    square = np.add.outer(np.arange(32) * 2, np.arange(32) * 6).astype(np.uint8)
    content = dicom(square[::2], **TALL_PIXELS[name], **window)
    assert np.abs(shown(content, resize="pad") - square).max() <= 2


def test_wide_pixels():
    square = np.add.outer(np.arange(32) * 6, np.arange(32) * 2).astype(np.uint8)
    content = dicom(square[:, ::2], PixelAspectRatio=[1, 2])
    assert np.abs(shown(content, resize="crop") - square).max() <= 2


CODECS = {
    uid.JPEGLosslessSV1: lambda v: imagecodecs.jpeg8_encode(v, lossless=True, bitspersample=12),
    uid.JPEGExtended12Bit: lambda v: imagecodecs.jpeg8_encode(v, level=100, bitspersample=12),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: lambda v: imagecodecs.jpeg2k_encode(v, codecformat="j2k"),
}


@pytest.mark.parametrize("syntax", CODECS, ids=lambda syntax: syntax.keyword)
def test_compressed_files(syntax):
    stored = TWIN.astype(np.uint16)
    content = dicom(stored, (syntax, bytes(CODECS[syntax](stored))), **WINDOW)
    assert np.abs(shown(content) - TWIN).max() <= 1


@pytest.mark.parametrize("end", [b"", b"\xff\xd9"])
@pytest.mark.parametrize("syntax", [*CODECS, uid.JPEGBaseline8Bit], ids=lambda own: own.keyword)
def test_a_frame_that_is_cut_short_is_refused(syntax, end):
    stored = np.random.default_rng(0).integers(256, size=(64, 64), dtype=np.uint16)
    if syntax in CODECS:
        frame = bytes(CODECS[syntax](stored))
    else:
        frame = encoded(Image.fromarray(stored := stored.astype(np.uint8)), "JPEG")
    with pytest.raises(UnreadableError):
        shown(dicom(stored, (syntax, frame[: len(frame) // 2] + end), **WINDOW))


@pytest.mark.parametrize(
    ("syntax", "reason"),
    [(uid.MPEG2MPML, "MPEG2 Main Profile.*no package"), (uid.JPEGLSLossless, "JPEG-LS.*pyjpegls")],
)
def test_what_cannot_be_decoded_names_its_syntax(syntax, reason):
    with pytest.raises(UnreadableError, match=reason):
        shown(dicom(TWIN.astype(np.uint16), (syntax, b"\xff\xd8\0\0")))


def test_tags_serve_as_columns(tmp_path):
    for n in range(6):
        (folder := tmp_path / "ab"[n // 3]).mkdir(exist_ok=True)
        tags = {"Manufacturer": "XY"[n % 2], "PatientID": f"00{n // 2}", "PatientAge": f"0{n}5Y"}
        (folder / f"IM{n}").write_bytes(dicom(picture(n), **tags))
    source = {"format": "folders", "root": tmp_path, "columns": {"group": "dicom:PatientID"}}
    rows = rows_of(
        **source,
        attributes={"scanner": "dicom:(0008,0070)"},
        filters=[{"column": "dicom:patientage", "min": 10}],
    ).query("reason.isna()")
    assert values(rows["scanner"]) == list("YXYXY")
    assert values(rows["group_id"]) == ["000", "001", "001", "002", "002"]
    with pytest.raises(AuditError, match="Did you mean 'Manufacturer'"):
        rows_of(**source, attributes={"scanner": "dicom:Manufactorer"})
