"""Stored JPEGs as the pictures that image processors take."""

import io
from collections.abc import Sequence

from PIL import Image


def decode(jpegs: Sequence[bytes]) -> list[Image.Image]:
    return [Image.open(io.BytesIO(jpeg)).convert("RGB") for jpeg in jpegs]
