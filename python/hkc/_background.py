"""Long native calls that Ctrl-C can leave.

Python handles a signal only between its own instructions. So the call gets a thread, and the caller
waits for it. A call that was left goes on to its end.
"""

import atexit
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

_Result = TypeVar("_Result")

_running: set[Future[Any]] = set()
_exiting = threading.Event()


def run(action: Callable[[], _Result]) -> _Result:
    if _exiting.is_set() and threading.current_thread().daemon:
        raise SystemExit
    outcome: Future[_Result] = Future()

    def work() -> None:
        _running.add(outcome)
        outcome.add_done_callback(_running.discard)
        try:
            outcome.set_result(action())
        except BaseException as error:
            outcome.set_exception(error)

    try:
        threading.Thread(target=work, name="hkc compiler", daemon=True).start()
    except RuntimeError:  # Python starts no thread while it shuts down.
        work()
    # A signal that another thread receives does not end a wait.
    while not outcome.done():
        wait([outcome], timeout=0.05)
    return outcome.result()


@atexit.register
def _finish() -> None:
    """`exit` destroys LLVM's state. After an unhandled Ctrl-C, Python ends by the signal."""
    _exiting.set()
    if getattr(sys, "last_type", None) is not KeyboardInterrupt or hasattr(sys, "ps1"):
        wait(_running.copy())


os.register_at_fork(after_in_child=_running.clear)
