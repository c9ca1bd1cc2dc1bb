"""Launches on the simulator in a stream of the test's choice, and without waiting."""

import ctypes
import os
from pathlib import Path

import hkc
import numpy as np
from hkc._call import Call
from hkc._native import check, library

BUILD = Path(os.environ.get("HKC_BUILD", Path(__file__).resolve().parents[3] / "build")).resolve()
SIMULATOR, MOCK = BUILD / "lib/libhkc-sim.so", BUILD / "unit/libHkcMockGpu.so"
hip = ctypes.CDLL(str(SIMULATOR))
NOT_READY = 600


class Stream:
    """It has a hardware queue of its own, and may use the first `units` compute units."""

    def __init__(self, device="sim:gfx950", units=256):
        self.device, self.handle, self.kept = hkc.device(device), ctypes.c_void_p(), []
        mask = (2**units - 1).to_bytes(40, "little")
        assert not hip.hipExtStreamCreateWithCUMask(ctypes.byref(self.handle), 10, mask)

    def launch(self, kernel, *arguments):
        for array in arguments:
            assert not hip.hkcSimRegisterHost(*span_of(array))
            self.kept.append(array)
        check(launch(kernel, arguments, self.handle))

    def is_done(self):
        return hip.hipStreamQuery(self.handle) != NOT_READY

    def synchronize(self):
        wait = library().hkcSynchronize
        wait.argtypes = (ctypes.c_void_p, ctypes.c_void_p)
        check(wait(self.device.handle, self.handle))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        hip.hipStreamDestroy(self.handle)
        for array in self.kept:
            hip.hkcSimUnregisterHost(span_of(array)[0])


def span_of(array: np.ndarray):
    return ctypes.c_void_p(array.ctypes.data), ctypes.c_size_t(array.nbytes)


def native_of(kernel, arguments):
    call = Call(kernel.name, kernel.parameters, kernel.arrange(arguments, {})[0], {})
    return kernel._provider.get(call, ()), b"".join(call.records), len(call.records)


def launch(kernel, arguments, stream):
    """Passes the arrays' own addresses, whatever the device."""
    native, records, count = native_of(kernel, arguments)
    return library().hkcLaunch(native.handle, records, count, stream)
