"""A pydicom decoding plugin on imagecodecs, which covers what otherwise takes three packages."""

from importlib.util import find_spec
from typing import Any

from pydicom import uid
from pydicom.pixels import get_decoder

CODECS = {
    **dict.fromkeys([uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1], "jpeg_decode"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls_decode"),
    **dict.fromkeys(
        [uid.JPEG2000, uid.JPEG2000Lossless, uid.HTJ2K, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL],
        "jpeg2k_decode",
    ),
}
# pydicom asks a plugin's module for this constant, and for `is_available`.
DECODER_DEPENDENCIES = dict.fromkeys(CODECS, ("imagecodecs",))


def is_available(syntax: str) -> bool:
    return syntax in CODECS and find_spec("imagecodecs") is not None


def register() -> None:
    for syntax in CODECS:
        get_decoder(syntax).add_plugin("shortcut-audit", (__name__, "decode_frame"))


def decode_frame(frame: bytes, runner: Any) -> bytearray:
    import imagecodecs

    codec, options = CODECS[runner.transfer_syntax], {}
    if codec == "jpeg_decode" and runner.samples_per_pixel == 3:
        # The DICOM header knows the colour space, so the codec must not convert by its own guess.
        options = {"colorspace": "RGB", "outcolorspace": "RGB"}
    values = getattr(imagecodecs, codec)(frame, **options)
    if values.shape[0] == 3 and values.shape[1:] == (runner.rows, runner.columns):
        values = values.transpose(1, 2, 0)
    if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):
        runner.set_option("photometric_interpretation", "RGB")
    runner.set_option("planar_configuration", 0)
    runner.set_option("bits_allocated", 8 * values.itemsize)
    return bytearray(values.tobytes())
