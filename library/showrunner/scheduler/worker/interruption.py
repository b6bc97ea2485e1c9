"""Raising an exception in a task from outside, at a point where that harms no other thread."""

import ctypes
import signal
import sys
from types import FrameType

# Ignored by default, and used by neither Celery nor its pools.
INTERRUPT = signal.SIGURG

# These take or free a lock outside the `try` that guards it. An exception there leaves it held,
# and with a log handler's lock, that stops each of the worker's threads at its next line of log.
LOCKING = {
    "logging": {"acquire", "release", "_acquireLock", "_releaseLock"},
    "threading": {"__enter__", "__exit__", "_acquire_restore"},
}
# Every import goes through it. An exception as a thread waits for another's import leaves that
# module's lock held, and one in the import itself may leave a module that cannot be loaded again.
IMPORTING = "importlib._bootstrap"


def is_safe_at(frame: FrameType | None) -> bool:
    if frame and frame.f_code.co_name in LOCKING.get(frame.f_globals.get("__name__", ""), ()):
        return False
    while frame and frame.f_globals.get("__name__") != IMPORTING:
        frame = frame.f_back
    return frame is None


def raise_in(thread: int, exception: type[BaseException]) -> bool:
    """Raise at the thread's next line of Python. Returns False if it cannot be done just now."""
    if not is_safe_at(sys._current_frames().get(thread)):
        return False
    _set_pending(thread, ctypes.py_object(exception))
    if is_safe_at(sys._current_frames().get(thread)):  # It may have run since the first look.
        return True
    take_back(thread)
    return False


def take_back(thread: int) -> None:
    _set_pending(thread, None)


def _set_pending(thread: int, exception: object) -> None:
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), exception)
