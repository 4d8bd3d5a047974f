"""A pydicom decoding plugin for the JPEG processes that Pillow lacks, through imagecodecs.

pydicom's usual plugin for them, pylibjpeg-libjpeg, is under the GPL.
"""

from typing import Any

import imagecodecs

PLUGIN_NAME = "napari-basins"

_DECODERS = {
    "1.2.840.10008.1.2.4.51": "jpeg8_decode",  # JPEG Extended, 12 bits
    "1.2.840.10008.1.2.4.57": "jpeg8_decode",  # JPEG Lossless
    "1.2.840.10008.1.2.4.70": "jpeg8_decode",  # JPEG Lossless, selection value 1
    "1.2.840.10008.1.2.4.80": "jpegls_decode",  # JPEG-LS
    "1.2.840.10008.1.2.4.81": "jpegls_decode",  # JPEG-LS, near-lossless
}
_END_OF_IMAGE = b"\xff\xd9"

# pydicom's plugin interface requires this table and `is_available`.
DECODER_DEPENDENCIES = dict.fromkeys(_DECODERS, ("imagecodecs",))


def is_available(uid: str) -> bool:
    """Return whether this plugin decodes the transfer syntax `uid`."""
    return uid in _DECODERS


def decode_frame(stream: bytes, runner: Any) -> bytes:
    """Return the samples of one frame as they are stored, without a color conversion."""
    if _END_OF_IMAGE not in stream[-8:]:  # libjpeg would fill in the missing rows
        raise ValueError("the JPEG stream of a frame is truncated")
    decoder_name = _DECODERS[runner.transfer_syntax]
    options = {}
    if decoder_name == "jpeg8_decode" and runner.samples_per_pixel == 3:
        options = {"colorspace": "RGB", "outcolorspace": "RGB"}
    pixels = getattr(imagecodecs, decoder_name)(stream, **options)
    runner.set_option("planar_configuration", 0)
    return pixels.astype(f"<u{runner.bits_allocated // 8}").tobytes()
