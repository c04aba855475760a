import io
import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from helpers import encoded, picture, shown
from PIL import ExifTags, Image

from shortcut_audit.data.images.picture import UnreadableError

GREY = picture()
COLOUR = Image.merge("RGB", [picture(seed) for seed in range(3)])


def distance(content, image, **settings):
    return np.abs(shown(content, **settings) - np.atleast_3d(image).transpose(2, 0, 1)).mean()


def tiff(values, **options):
    tifffile.imwrite(buffer := io.BytesIO(), values, **options)
    return buffer.getvalue()


def deep(image, bits):
    return np.round(np.asarray(image) * ((2**bits - 1) / 255)).astype(np.uint16)


@pytest.mark.parametrize("format", ["PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "JPEG2000", "PPM"])
def test_the_usual_formats(format):
    assert distance(encoded(GREY, format, quality=100), GREY) < 1


@pytest.mark.parametrize("image", [GREY, COLOUR], ids=["grey", "colour"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize(
    "write", [imagecodecs.png_encode, tiff, lambda v: tiff(v, byteorder=">", compression="lzw")]
)
def test_a_deep_image_is_its_eight_bit_twin(write, bits, image):
    assert distance(bytes(write(deep(image, bits))), image) == 0


def jpeg2000(values, bits, container="jp2"):
    return bytes(imagecodecs.jpeg2k_encode(values, 0, codecformat=container, bitspersample=bits))


def pnm(values, white, as_text=False):
    kind = (2 if as_text else 5) + (values.ndim == 3)
    text = " ".join(map(str, values.ravel())).encode()
    body = text if as_text else values.astype(">u2").tobytes()
    return f"P{kind}\n# 4 5\n32 32\n{white}\n".encode() + body


WITH_A_HEADER = {
    "jp2": jpeg2000,
    "j2k": lambda values, bits: jpeg2000(values, bits, "j2k"),
    "pnm": lambda values, bits: pnm(values, 2**bits - 1),
    "pnm as text": lambda values, bits: pnm(values, 2**bits - 1, as_text=True),
}


@pytest.mark.parametrize("image", [GREY, COLOUR], ids=["grey", "colour"])
@pytest.mark.parametrize(("bits", "declared"), [(9, 9), (11, 11), (12, 12), (12, 16), (16, 16)])
@pytest.mark.parametrize("form", WITH_A_HEADER)
def test_a_file_that_states_its_depth_is_its_eight_bit_twin(form, bits, declared, image):
    content = WITH_A_HEADER[form](deep(image, bits), declared)
    assert distance(content, image) == distance(content, image, bit_depth=bits) == 0


def test_any_white_of_a_pgm_file_is_white():
    assert distance(pnm(np.round(np.asarray(GREY) / 255 * 3000), 3000), GREY) == 0


@pytest.mark.parametrize("bits", [12, 16])
def test_a_signed_jpeg_2000_file_is_its_tiff_twin(bits):
    values = np.asarray(GREY, np.int16) * 8 - 1000
    np.testing.assert_array_equal(shown(jpeg2000(values, bits)), shown(tiff(values)))


@pytest.mark.parametrize("image", [GREY, COLOUR], ids=["grey", "colour"])
@pytest.mark.parametrize("form", WITH_A_HEADER)
def test_a_deep_file_that_is_cut_short_is_refused(form, image):
    content = WITH_A_HEADER[form](deep(image, 12), 12)
    with pytest.raises(UnreadableError, match="damaged"):
        shown(content[: len(content) // 2])


def test_an_eight_bit_jpeg_2000_file_in_colour():
    content = jpeg2000(np.asarray(COLOUR), 8)
    assert distance(content, COLOUR) == 0
    with pytest.raises(UnreadableError, match="damaged"):
        shown(content[: len(content) // 2])


def test_values_beyond_the_white_of_a_pgm_file_are_refused():
    with pytest.raises(UnreadableError, match="damaged"):
        shown(pnm(deep(GREY, 12).byteswap(), 4095))


def test_a_stated_depth_is_used_and_never_clips():
    assert shown(tiff(deep(GREY, 12)), bit_depth=14).max() == round(np.max(GREY) / 4)
    with pytest.raises(UnreadableError, match=r"exceed dataset\.bit_depth"):
        shown(tiff(deep(GREY, 12)), bit_depth=10)


def test_floats_and_inverted_tiffs():
    assert distance(tiff(np.asarray(GREY, np.float32) / 255), GREY) == 0
    assert distance(tiff(255 - np.asarray(GREY), photometric="miniswhite"), GREY) == 0
    assert distance(tiff(65535 - deep(GREY, 16), photometric="miniswhite"), GREY) == 0


@pytest.mark.parametrize(
    ("mode", "format"),
    [
        ("RGBA", "PNG"),
        ("P", "PNG"),
        ("LA", "PNG"),
        ("1", "PNG"),
        ("CMYK", "JPEG"),
        ("CMYK", "TIFF"),
        ("YCbCr", "JPEG"),
        ("LAB", "TIFF"),
    ],
)
def test_any_colour_mode(mode, format):
    image = COLOUR.convert(mode)
    options = {"quality": 100, "subsampling": 0} if format == "JPEG" else {}
    assert distance(encoded(image, format, **options), image.convert("RGB")) < 2


def test_what_is_transparent_does_not_show():
    image = COLOUR.copy()
    image.putalpha(Image.fromarray(np.tri(32, dtype=np.uint8) * 255))
    assert distance(encoded(image), np.asarray(COLOUR) * np.tri(32)[..., None]) == 0


STORED_AS = {
    2: np.fliplr,
    3: lambda values: np.rot90(values, 2),
    4: np.flipud,
    5: np.transpose,
    6: np.rot90,
    7: lambda values: np.rot90(values, 2).T,
    8: lambda values: np.rot90(values, -1),
}


@pytest.mark.parametrize("orientation", STORED_AS)
@pytest.mark.parametrize(
    ("format", "bits"), [("JPEG", 8), ("PNG", 8), ("TIFF", 8), ("PNG", 16), ("TIFF", 16)]
)
def test_any_orientation(orientation, format, bits):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    stored = Image.fromarray(STORED_AS[orientation](deep(GREY, 16) if bits > 8 else np.array(GREY)))
    options = {"quality": 100} if format == "JPEG" else {}
    assert distance(encoded(stored, format, exif=exif, **options), GREY) < 1


def test_squash_crop_and_pad():
    wide = np.full((32, 96), 100, np.uint8)
    wide[:, 32:64] = 200
    content = encoded(Image.fromarray(wide))
    assert shown(content, resize="squash")[0, 0, [0, 16, 31]].tolist() == [100, 200, 100]
    assert (shown(content, resize="crop") == 200).all()
    assert shown(content, resize="pad")[0, [0, 16, 16, 31], [16, 0, 16, 16]].tolist() == [
        0,
        100,
        200,
        0,
    ]


def test_the_largest_region_loses_the_burnt_in_label():
    breast = np.zeros((32, 32), np.uint8)
    breast[4:28, :16] = 120
    labelled = breast.copy()
    labelled[2:5, 24:30] = 255
    assert distance(encoded(Image.fromarray(labelled)), breast, largest_region=True) == 0


def test_full_scale_divides_by_the_brightest_pixel():
    dim = np.tile(np.uint8([0, 17, 34, 51]), (32, 8))
    assert distance(encoded(Image.fromarray(dim)), 5 * dim, full_scale=True) == 0


def test_a_mammogram_is_within_the_limit_and_a_larger_header_is_refused_unread():
    assert distance(encoded(GREY.resize((5000, 6000)), "JPEG"), GREY) < 6
    content = encoded(GREY)
    header = b"IHDR" + struct.pack(">II", 13_000, 13_000) + content[24:29]
    with pytest.raises(UnreadableError, match="over the limit"):
        shown(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])


def test_a_stack_is_not_taken_for_its_first_page():
    with pytest.raises(UnreadableError, match="several frames"):
        shown(encoded(GREY, "TIFF", save_all=True, append_images=[picture(1)]))
    preview = encoded(GREY, "TIFF", save_all=True, append_images=[picture(size=8)])
    assert distance(preview, GREY) == 0


@pytest.mark.parametrize("beyond", [-0.05, 1.002])
def test_floats_just_beyond_0_to_1_look_like_their_neighbours(beyond):
    values = np.resize(np.float32([0.2, 0.6, 1, beyond]), (32, 32))
    assert shown(tiff(values))[0, 0, :4].tolist() == [51, 153, 255, 255 * (beyond > 1)]


def with_chunk(content, kind, body):
    chunk = struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
    return content[:33] + chunk + content[33:]


def exif_entries(*entries):
    return struct.pack("<H", len(entries)) + b"".join(struct.pack("<HHII", *e) for e in entries)


@pytest.mark.parametrize(
    "content",
    [
        with_chunk(encoded(GREY), b"eXIf", exif_entries((274, 3, 1, 1))),
        with_chunk(encoded(GREY), b"iCCP", b"p\0\0" + zlib.compress(bytes(1_400_000))),
        encoded(
            GREY.rotate(90),
            "JPEG",
            quality=100,
            # Turned, with its resolution as text.
            exif=b"Exif\0\0II*\0\x08\0\0\0"
            + exif_entries((274, 3, 1, 6), (282, 2, 3, 0x3237))
            + bytes(4),
        ),
        encoded(GREY, "JPEG", quality=100)[:-2] + bytes(300) + b"\xff\xd9",
        encoded(GREY, "JPEG", quality=100) + b"a camera's trailer",
    ],
    ids=["exif", "profile", "resolution", "padding", "trailer"],
)
def test_sound_pixels_are_kept_beside_odd_metadata(content):
    assert distance(content, GREY) < 1


GRAINY = Image.effect_mandelbrot((256, 256), (-1, -0.4, -0.6, 0), 255)
DAMAGE = {
    "cut": lambda content, half: content[:half] + content[-2:],
    "gap": lambda content, half: content[:half] + content[half + 900 :],
    "zeros": lambda content, half: content[:half].ljust(len(content), b"\0"),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
def test_what_a_decoder_would_fill_in_is_refused(format, damage):
    content = encoded(GRAINY, format, quality=95)
    with pytest.raises(UnreadableError):
        shown(DAMAGE[damage](content, len(content) // 2))


def test_a_png_with_too_few_rows_is_refused():
    half = encoded(GRAINY.crop((0, 0, 256, 128)))
    with pytest.raises(UnreadableError, match="damaged"):
        shown(encoded(GRAINY)[:33] + half[33:])
