"""Calls hkc kernels, from `.tile` source or from bundles, on NumPy arrays and PyTorch tensors."""

from . import sparse
from ._errors import (
    ArgumentError,
    BundleError,
    CompileError,
    DeviceError,
    Diagnostic,
    Error,
    GradientError,
    KernelAssertionError,
    RankError,
)
from ._kernel import Kernel
from ._module import Module, load
from ._native import Device, Parameter, device
from ._tensors import View
from ._world import World

__all__ = [
    "ArgumentError",
    "BundleError",
    "CompileError",
    "Device",
    "DeviceError",
    "Diagnostic",
    "Error",
    "GradientError",
    "Kernel",
    "KernelAssertionError",
    "Module",
    "Parameter",
    "RankError",
    "View",
    "World",
    "device",
    "load",
    "sparse",
]
