"""Camera frames on the wire, checked on the way in."""

import io
from typing import Literal

import numpy as np
import simplejpeg
from numpy.typing import ArrayLike, NDArray
from PIL import Image, PngImagePlugin

from epcc.v1 import planner_pb2 as pb
from epcc.v1.errors import invalid

Pixels = NDArray[np.uint8]  # (height, width, 3)
ColourOrder = Literal["rgb", "bgr"]
Encoding = Literal["jpeg", "png", "raw"]

COLOUR_ORDERS = {"rgb": pb.COLOUR_ORDER_RGB, "bgr": pb.COLOUR_ORDER_BGR}
ENCODINGS = {"jpeg": pb.ENCODING_JPEG, "png": pb.ENCODING_PNG, "raw": pb.ENCODING_RAW}
_JPEG_QUALITY = 95
_HEADER_BYTES = 4096


def pack_image(frame: ArrayLike, camera: pb.Camera, order: ColourOrder, encoding: Encoding) -> pb.Image:
    """A frame (height, width, 3) of any size, resized to the camera's."""
    pixels = _checked(frame, f"Observation {camera.key!r}")
    if pixels.shape[:2] != (camera.height, camera.width):
        pixels = np.asarray(Image.fromarray(pixels).resize((camera.width, camera.height), Image.Resampling.BILINEAR))
    pixels = np.ascontiguousarray(pixels[..., ::-1] if order == "bgr" else pixels)
    if encoding == "jpeg":
        data = simplejpeg.encode_jpeg(pixels, _JPEG_QUALITY, "RGB", "444")
    elif encoding == "png":
        file = io.BytesIO()
        Image.fromarray(pixels).save(file, "PNG", compress_level=1)
        data = file.getvalue()
    else:
        data = pixels.tobytes()
    return pb.Image(encoding=ENCODINGS[encoding], colour_order=pb.COLOUR_ORDER_RGB, data=data)


def unpack_image(image: pb.Image, camera: pb.Camera, name: str) -> Pixels:
    """As RGB. No pixel is decoded until the header has shown the camera's size."""
    if image.colour_order not in COLOUR_ORDERS.values():
        raise invalid(f"{name} does not declare its colour order; expected COLOUR_ORDER_RGB or COLOUR_ORDER_BGR.")
    if image.encoding not in ENCODINGS.values():
        raise invalid(f"{name} has encoding {image.encoding}; expected ENCODING_RAW, ENCODING_JPEG or ENCODING_PNG.")
    data, shape, size = image.data, (camera.height, camera.width, 3), camera.height * camera.width * 3
    if image.encoding == pb.ENCODING_RAW:
        if len(data) != size:
            raise invalid(
                f"{name} has {len(data)} raw bytes; expected {size}: {camera.width}x{camera.height} with 3 channels."
            )
        pixels = np.frombuffer(data, np.uint8).reshape(shape)
    else:
        kind, read = ("JPEG", _read_jpeg) if image.encoding == pb.ENCODING_JPEG else ("PNG", _read_png)
        if len(data) > (limit := 2 * size + _HEADER_BYTES):
            raise invalid(f"{name} has {len(data)} bytes; a {camera.width}x{camera.height} {kind} may have {limit}.")
        try:
            pixels = read(data, camera, name)
        except (ValueError, OSError, SyntaxError, IndexError, KeyError) as error:  # Pillow raises each of these
            raise invalid(f"{name} is a corrupt or truncated {kind}: {str(error)[:200]!a}") from None
    return pixels[..., ::-1] if image.colour_order == pb.COLOUR_ORDER_BGR else pixels


def _read_jpeg(data: bytes, camera: pb.Camera, name: str) -> Pixels:
    # Not Pillow, which passes over damage inside a JPEG and takes twice as long.
    height, width, colours, _ = simplejpeg.decode_jpeg_header(data)
    _check_header(camera, name, (width, height), "RGB" if colours == "YCbCr" else colours)
    pixels: Pixels = simplejpeg.decode_jpeg(data, "RGB", strict=True)
    return pixels


def _read_png(data: bytes, camera: pb.Camera, name: str) -> Pixels:
    file = PngImagePlugin.PngImageFile(io.BytesIO(data))
    _check_header(camera, name, file.size, file.mode)
    file.verify()  # decoding skips the checksums; this uses the file up
    return np.asarray(PngImagePlugin.PngImageFile(io.BytesIO(data)))


def _check_header(camera: pb.Camera, name: str, size: tuple[int, int], colours: str) -> None:
    if size != (camera.width, camera.height):
        raise invalid(f"{name} declares a size of {size[0]}x{size[1]}; expected {camera.width}x{camera.height}.")
    if colours != "RGB":
        raise invalid(f"{name} has channels {colours!r}; expected 3 channels of colour, without alpha or a palette.")


def _checked(frame: ArrayLike, name: str) -> Pixels:
    try:
        pixels = np.asarray(frame)
    except ValueError:
        raise invalid(f"{name} is ragged; expected shape (height, width, 3).") from None
    if pixels.ndim != 3 or pixels.shape[2] != 3 or not pixels.size:
        raise invalid(f"{name} has shape {pixels.shape}; expected (height, width, 3), with 3 colour channels last.")
    if pixels.dtype != np.uint8:
        # A dark frame of floats looks the same in 0..1 as in 0..255, so only whole numbers are safe to convert.
        if pixels.dtype.kind not in "fiu" or not ((pixels >= 0) & (pixels <= 255) & (pixels == pixels.round())).all():
            raise invalid(f"{name} has dtype {pixels.dtype}, and is not whole numbers in 0..255; expected uint8.")
        pixels = pixels.astype(np.uint8)
    return pixels
