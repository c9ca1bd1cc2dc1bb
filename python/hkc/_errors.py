"""The exceptions that the package raises."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Diagnostic:
    """One of the compiler's messages. Where it has no place, `file` is "", and `line` is 0."""

    severity: str
    file: str
    line: int
    column: int
    text: str
    notes: tuple["Diagnostic", ...]


class Error(Exception):
    """The base of all of hkc's exceptions."""


class CompileError(Error):
    """The compiler refused a program or a schedule. The text is its own message."""

    def __init__(self, text: str, diagnostics: tuple[Diagnostic, ...] = ()) -> None:
        super().__init__(text)
        self.diagnostics = diagnostics


class ArgumentError(Error, ValueError, TypeError):
    """The arguments do not suit the kernel. Nothing was run."""


class BundleError(Error):
    """A bundle is unreadable or damaged, or lacks the kernel or the target."""


class DeviceError(Error, RuntimeError):
    """There is no such device, or it reported a failure."""


class GradientError(Error, RuntimeError):
    """PyTorch asked for a gradient or a trace that a kernel cannot give."""


class KernelAssertionError(Error, AssertionError):
    """An `assert` in the kernel failed."""


class RankError(DeviceError):
    """Another rank is late, disagrees, or cannot be reached."""
