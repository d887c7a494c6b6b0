import io
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms

from media import RED, encoded, jpeg, scene
from wat_pipeline.errors import InputError
from wat_pipeline.sources import pictures
from wat_pipeline.sources.pictures import open_still

# How a camera stores an upright scene under each EXIF orientation.
AS_STORED = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: np.rot90,
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}


def stored(data: bytes) -> Image.Image:
    return Image.open(io.BytesIO(open_still(data, "still").jpeg()))


def assert_shows(data: bytes, colour=RED, size=(160, 120)) -> None:
    image = stored(data)
    assert (image.format, image.mode, image.size) == ("JPEG", "RGB", size)
    thumbnail = open_still(data, "still").thumbnail((128, 72))
    assert (thumbnail.shape, thumbnail.dtype) == ((72, 128, 3), np.uint8)
    for pixels in (thumbnail, np.asarray(image.resize((128, 72)))):
        assert pixels[8, 12].tolist() == pytest.approx((255, 255, 255), abs=5)
        assert pixels[50, 100].tolist() == pytest.approx(colour, abs=5)


def exif(orientation: int) -> bytes:
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation], tags[ExifTags.Base.Artist] = orientation, "secret"
    return tags.tobytes()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF", "PPM"])
def test_each_format_is_read_whole_and_refused_when_cut(format):
    data = encoded(scene(RED), format, quality=90) if format != "TIFF" else encoded(scene(RED), format)
    assert_shows(data)
    for length in (20, len(data) * 3 // 4):
        with pytest.raises(InputError, match=r"^porch is incomplete or damaged[^\n]*$"):
            open_still(data[:length], "porch")


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF"])
@pytest.mark.parametrize("orientation", AS_STORED)
def test_orientation_is_applied_once(format, orientation):
    turned = Image.fromarray(AS_STORED[orientation](np.asarray(scene(RED))))
    assert_shows(encoded(turned, format, exif=exif(orientation)))


@pytest.mark.parametrize("junk", [b"Exif\0\0junkjunk", b"Exif\0\0MM\0*\0\0\0\x08\0", exif(0), exif(9)])
@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_nonsense_in_exif_is_ignored(junk):
    assert_shows(jpeg(scene(RED), exif=junk))


@pytest.mark.parametrize(
    ("mode", "format", "colour"),
    [
        ("L", "JPEG", (81, 81, 81)),
        ("LA", "PNG", (81, 81, 81)),
        ("CMYK", "JPEG", RED),
        ("CMYK", "TIFF", RED),
        ("RGBA", "PNG", RED),
    ],
)
def test_other_modes_become_rgb(mode, format, colour):
    assert_shows(encoded(scene(RED).convert(mode), format), colour)


def test_a_palette_is_looked_up():
    assert_shows(encoded(scene(RED).quantize(4), "PNG"))


@pytest.mark.parametrize(
    ("dtype", "white", "format"),
    [("<u2", 65535, "PNG"), (">u2", 65535, "TIFF"), ("<u2", 65535, "PPM"), ("f4", 1, "TIFF")],
)
def test_deep_grey_is_scaled_not_clipped(dtype, white, format):
    levels = np.asarray(scene(RED).convert("L")) / 255 * white
    assert_shows(encoded(Image.fromarray(levels.astype(dtype)), format), (81, 81, 81))


def test_transparency_shows_white():
    image = Image.new("RGBA", (160, 120), RED)
    image.paste((0, 0, 0, 0), (0, 0, 40, 30))
    assert_shows(encoded(image, "PNG"))
    assert_shows(encoded(image.quantize(4), "PNG"))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "HEIF"])
def test_a_colour_profile_is_converted_to_srgb(format):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    red_for_blue = srgb.replace(b"rXYZ", b"swap").replace(b"bXYZ", b"rXYZ").replace(b"swap", b"bXYZ")
    data = encoded(scene(RED[::-1]), format, icc_profile=red_for_blue, quality=90)
    assert_shows(data, RED)
    assert "icc_profile" not in stored(data).info


def test_a_broken_colour_profile_is_ignored():
    assert_shows(jpeg(scene(RED), icc_profile=b"nonsense"))


@pytest.mark.parametrize(
    ("size", "expected"), [((1920, 1080), (768, 432)), ((1001, 2003), (384, 768)), ((5000, 2), (768, 1))]
)
@pytest.mark.parametrize("format", ["JPEG", "BMP"])
def test_large_pictures_are_scaled_down(size, expected, format):
    assert stored(encoded(scene(RED, size), format)).size == expected


def test_a_large_sideways_photo_keeps_its_detail():
    stripes = np.tile(np.repeat(np.uint8([0, 255]), 8), (1536, 192))
    image = stored(jpeg(Image.fromarray(np.rot90(stripes)), exif=exif(6)))
    assert image.size == (768, 384)
    assert np.asarray(image).std() > 90


def test_a_thumbnail_averages():
    checks = np.indices((216, 384)).sum(axis=0) % 2 == 0
    thumbnail = open_still(encoded(Image.fromarray(checks), "PNG"), "still").thumbnail((192, 108))
    assert np.abs(thumbnail - 127.5).max() <= 1


def test_a_jpeg_fit_to_store_loses_only_its_metadata():
    plain = jpeg(scene(RED))
    tagged = jpeg(scene(RED), exif=exif(1), comment=b"secret", xmp=b"secret") + b"secret" + plain
    assert open_still(plain, "still").jpeg() == open_still(tagged, "still").jpeg() == plain


@pytest.mark.parametrize("options", [{"progressive": True}, {"keep_rgb": True}, {"exif": exif(2)}])
def test_a_jpeg_that_is_encoded_again_keeps_no_metadata(options):
    data = open_still(jpeg(scene(RED), comment=b"secret", xmp=b"secret", **options), "still").jpeg()
    assert b"secret" not in data
    assert Image.open(io.BytesIO(data)).getpixel((80, 80)) == pytest.approx(RED, abs=5)


def test_a_heavy_jpeg_is_encoded_again():
    heavy = jpeg(Image.effect_noise((320, 240), 20).convert("RGB"), quality=100)
    assert len(open_still(heavy, "still").jpeg()) < len(heavy) / 2


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"hello", "is not a picture"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "is not a picture"),
    ],
)
def test_what_is_not_a_picture_is_refused(data, cause):
    with pytest.raises(InputError, match=f"porch {cause}"):
        open_still(data, "porch")


@pytest.mark.parametrize("side", [9_000, 10_000, 60_000])
@pytest.mark.filterwarnings("error")
def test_too_many_pixels_are_refused_from_the_header(side):
    png = encoded(scene(RED), "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    with pytest.raises(InputError, match=f"porch has {side * side:,} pixels .* limit is 80,000,000"):
        open_still(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:], "porch")


def test_too_many_bytes_are_refused(monkeypatch):
    monkeypatch.setattr(pictures, "MAX_STILL_BYTES", 1000)
    with pytest.raises(InputError, match=r"porch has 1,001 bytes, .* is 1,000"):
        open_still(bytes(1001), "porch")


def test_a_50_megapixel_photo_passes():
    assert stored(jpeg(Image.new("L", (8160, 6144)))).size == (768, 578)


def test_stills_need_neither_pyav_nor_torch():
    check = "import sys, wat_pipeline.sources.pictures; assert not {'av', 'torch'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
