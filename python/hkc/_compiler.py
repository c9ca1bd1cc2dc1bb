"""The compiler's C API, through ctypes, which releases the GIL."""

import ctypes
import functools
import os
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_size_t, c_void_p
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import _background
from ._errors import ArgumentError, CompileError, Diagnostic
from ._native import RECORD_BYTES, REFUSALS, ROLES, Parameter, each, open_library

# ---- hkc/compiler.h ----

_SEVERITIES = ("note", "remark", "warning", "error")


class _HkcDiagnostic(ctypes.Structure):
    _fields_ = (
        ("severity", c_int32),
        ("line", c_int32),
        ("column", c_int32),
        ("file", c_char_p),
        ("text", c_char_p),
        ("rendered", c_char_p),
        ("notes", c_void_p),
        ("note_count", c_size_t),
    )


class _HkcResult(ctypes.Structure):
    _fields_ = (
        ("output", c_void_p),
        ("output_bytes", c_size_t),
        ("diagnostics", c_void_p),
        ("diagnostic_count", c_size_t),
        ("rendered", c_char_p),
    )


class _HkcSourceParameter(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("type", c_char_p),
        ("role", c_int32),
        ("rank", c_int32),
        ("has_default", c_int32),
    )


class _HkcSourceEntry(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("is_program", c_int32),
        ("is_default", c_int32),
        ("parameters", POINTER(_HkcSourceParameter)),
        ("parameter_count", c_size_t),
        ("constants", POINTER(_HkcSourceParameter)),
        ("constant_count", c_size_t),
        ("sizes", POINTER(c_char_p)),
        ("size_count", c_size_t),
    )


class _HkcDefine(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("value", c_int64))


class _HkcCompileOptions(ctypes.Structure):
    _fields_ = (
        ("targets", POINTER(c_char_p)),
        ("target_count", c_size_t),
        ("entries", POINTER(c_char_p)),
        ("entry_count", c_size_t),
        ("defines", POINTER(_HkcDefine)),
        ("define_count", c_size_t),
        ("schedule", c_char_p),
        ("emit", c_char_p),
        ("all_entries", c_int32),
        ("spills_are_errors", c_int32),
        ("wanted", POINTER(c_char_p)),
        ("wanted_count", c_size_t),
    )


class _HkcNamedArgument(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("value", ctypes.c_ubyte * RECORD_BYTES))


_PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "hkcResultRelease": (None, c_void_p),
    "hkcSourceOpen": (c_int32, c_char_p, c_void_p, c_void_p),
    "hkcSourceLoad": (c_int32, c_char_p, c_char_p, c_size_t, c_void_p, c_void_p),
    "hkcSourceRelease": (None, c_void_p),
    "hkcSourceEntry": (POINTER(_HkcSourceEntry), c_void_p, c_size_t),
    "hkcCompileFor": (c_int32, c_void_p, c_void_p, c_void_p, c_size_t, c_void_p),
}


@functools.cache
def library() -> ctypes.CDLL:
    return open_library("compiler", _PROTOTYPES)


def _decode(text: bytes) -> str:
    return text.decode(errors="replace")


def _encode(text: str | Path) -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise ArgumentError(f"{os.fspath(text)!r} holds a null character")
    return encoded


def _diagnostics(address: int, count: int) -> tuple[Diagnostic, ...]:
    return tuple(
        Diagnostic(
            _SEVERITIES[one.severity],
            os.fsdecode(one.file),
            one.line,
            one.column,
            _decode(one.text),
            _diagnostics(one.notes, one.note_count),
        )
        for one in ctypes.cast(address, POINTER(_HkcDiagnostic))[:count]
    )


def _call(function: Callable[[Any], int]) -> bytes:
    """`function` takes the place for an HkcResult. Gives the output, and raises or warns."""

    def work() -> tuple[int, bytes, tuple[Diagnostic, ...], str]:
        pointer = POINTER(_HkcResult)()
        status = function(byref(pointer))
        result = pointer.contents
        try:
            return (
                status,
                ctypes.string_at(result.output, result.output_bytes),
                _diagnostics(result.diagnostics, result.diagnostic_count),
                _decode(result.rendered).strip(),
            )
        finally:
            library().hkcResultRelease(pointer)

    status, output, diagnostics, rendered = _background.run(work)
    if status in REFUSALS:
        raise ArgumentError(diagnostics[-1].text)
    if status:
        raise CompileError(rendered, diagnostics)
    if any(diagnostic.severity == "warning" for diagnostic in diagnostics):
        warnings.warn(rendered, RuntimeWarning, stacklevel=1)
    return output


# ---- Sources ----


@dataclass(frozen=True)
class Entry:
    name: str
    is_default: bool
    parameters: Sequence[Parameter]
    constants: Sequence[str]
    sizes: Sequence[str]


def _describe(entry: _HkcSourceEntry) -> Entry:
    return Entry(
        _decode(entry.name),
        bool(entry.is_default),
        [
            Parameter(_decode(p.name), ROLES[p.role], p.type.decode(), p.rank, bool(p.has_default))
            for p in entry.parameters[: entry.parameter_count]
        ],
        [_decode(constant.name) for constant in entry.constants[: entry.constant_count]],
        [_decode(size) for size in entry.sizes[: entry.size_count]],
    )


class Source:
    """A file and its imports, as they were when it was opened; or `text`, in its place."""

    def __init__(self, path: Path, text: bytes | None = None) -> None:
        api, name = library(), _encode(path)
        self._handle = c_void_p()
        # At exit, a compilation may still be reading it.
        weakref.finalize(self, api.hkcSourceRelease, self._handle).atexit = False
        handle = byref(self._handle)
        if text is None:
            _call(lambda result: api.hkcSourceOpen(name, handle, result))
        else:
            _call(lambda result: api.hkcSourceLoad(name, text, len(text), handle, result))
        self.entries = [_describe(entry[0]) for entry in each(api.hkcSourceEntry, self._handle)]

    def compile_for(
        self,
        entry: str,
        target: str,
        defines: Mapping[str, int],
        schedule: str,
        records: Mapping[str, bytes],
        wanted: Sequence[str] = (),
    ) -> bytes:
        """A bundle for the arguments in `records`, which are HkcArguments by name.

        With `wanted` it is the source of those tensors' gradients instead.
        """
        for name, value in defines.items():
            if not hasattr(value, "__index__") or not -(2**63) <= value < 2**63:
                raise ArgumentError(f"{entry}: '{name}' takes an integer of 64 bits, not {value!r}")
        options = _HkcCompileOptions(
            targets=(c_char_p * 1)(_encode(target)),
            target_count=1,
            entries=(c_char_p * 1)(_encode(entry)),
            entry_count=1,
            defines=(_HkcDefine * len(defines))(
                *(_HkcDefine(_encode(n), v) for n, v in defines.items())
            ),
            define_count=len(defines),
            schedule=_encode(schedule),
            emit=b"gradient" if wanted else b"bundle",
            wanted=(c_char_p * len(wanted))(*map(_encode, wanted)),
            wanted_count=len(wanted),
        )
        arguments = (_HkcNamedArgument * len(records))(
            *(_HkcNamedArgument(_encode(name), tuple(record)) for name, record in records.items())
        )
        compile_for = library().hkcCompileFor
        return _call(
            lambda result: compile_for(
                self._handle, byref(options), arguments, len(arguments), result
            )
        )
