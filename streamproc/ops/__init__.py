"""Operators on pictures and tensors, their fusion into kernel calls, and the processors that chain them."""

from streamproc.ops.base import Operator
from streamproc.ops.image import Crop, CropOrPad, Flip, Grayscale, Orient, Resize, Rgb, Rot90
from streamproc.ops.labels import Category, TensorLabel
from streamproc.ops.processors import ImageProcessor, TensorProcessor
from streamproc.ops.tensor import Arrange, Cast, Dequantize, Normalize, Quantize

__all__ = [
    "Arrange",
    "Cast",
    "Category",
    "Crop",
    "CropOrPad",
    "Dequantize",
    "Flip",
    "Grayscale",
    "ImageProcessor",
    "Normalize",
    "Operator",
    "Orient",
    "Quantize",
    "Resize",
    "Rgb",
    "Rot90",
    "TensorLabel",
    "TensorProcessor",
]
