"""Runs tasks in child processes, so that a hang or a fault on the card costs only one of them."""

import contextlib
import multiprocessing
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait

import hkc
from context import Bench, MismatchError


@dataclass
class Task:
    name: str
    run: Callable[[Bench], str]
    timeout: float


@dataclass
class Outcome:
    name: str
    passed: bool
    text: str


def _serve(tasks: Sequence[Task], bench: Bench, pipe: Connection) -> None:
    def wait_for_turn() -> None:
        pipe.send(("ready", ""))
        pipe.recv()

    bench.wait_for_turn = wait_for_turn
    bench.progress = lambda text: pipe.send(("progress", text))
    while True:
        try:
            pipe.send(("passed", tasks[pipe.recv()].run(bench)))
        except EOFError:
            return
        except MismatchError as error:
            pipe.send(("wrong", str(error)))
        except hkc.Error as error:
            pipe.send(("broken", str(error)))
        except Exception:
            pipe.send(("broken", traceback.format_exc(limit=-4).strip()[-1500:]))


class _Worker:
    """Forked, so that it starts with everything imported. The parent never opens the card."""

    def __init__(self, tasks: Sequence[Task], bench: Bench) -> None:
        self.pipe, theirs = multiprocessing.Pipe()
        self._tasks = tasks
        self._process = multiprocessing.get_context("fork").Process(
            target=_serve, args=(tasks, bench, theirs)
        )
        self._process.start()
        theirs.close()
        self.is_waiting = False

    def start(self, index: int) -> None:
        self.task, self._doing, self.has_turn = self._tasks[index], "", False
        self._send(index)

    def grant_turn(self) -> None:
        self._doing, self.has_turn = "while being timed", True
        self._send(None)

    def _send(self, message: int | None) -> None:
        self.is_waiting, self.deadline = False, time.monotonic() + self.task.timeout
        with contextlib.suppress(OSError):  # `poll` finds out if it has died.
            self.pipe.send(message)

    def stop(self) -> None:
        self._process.kill()
        self._process.join(5)
        self.pipe.close()

    def poll(self) -> tuple[str, str] | None:
        """How the task ended, if it has."""
        where = f" ({self._doing})" if self._doing else ""
        if not self.pipe.poll():
            late = not self.is_waiting and time.monotonic() > self.deadline
            return ("broken", f"no end after {self.task.timeout:g} s{where}") if late else None
        try:
            kind, text = self.pipe.recv()
        except (EOFError, OSError):
            self._process.join(5)
            return "broken", f"the process ended with status {self._process.exitcode}{where}"
        if kind == "progress":
            self._doing, self.deadline = text, time.monotonic() + self.task.timeout
        elif kind == "ready":
            self.is_waiting = True
        else:
            return kind, text + (where if kind == "broken" else "")
        return None


def run_tasks(tasks: Sequence[Task], bench: Bench, jobs: int, reuse: bool) -> Iterator[Outcome]:
    """Runs up to `jobs` tasks at once. One that waits for its turn resumes when all are idle."""
    pending = deque(range(len(tasks)))
    busy: list[_Worker] = []
    idle: list[_Worker] = []
    try:
        while pending or busy:
            # New tasks would disturb one that is being timed, and delay those that wait to be.
            is_timing = any(worker.is_waiting or worker.has_turn for worker in busy)
            while pending and len(busy) < jobs and not is_timing:
                busy.append(idle.pop() if idle else _Worker(tasks, bench))
                busy[-1].start(pending.popleft())
            if all(worker.is_waiting for worker in busy):
                busy[0].grant_turn()
            wait([worker.pipe for worker in busy], timeout=0.2)
            for worker in list(busy):
                if ended := worker.poll():
                    busy.remove(worker)
                    # After a fault, the card's context is of no further use.
                    if reuse and ended[0] != "broken":
                        idle.append(worker)
                    else:
                        worker.stop()
                    yield Outcome(worker.task.name, ended[0] == "passed", ended[1])
    finally:
        for worker in busy + idle:
            worker.stop()
