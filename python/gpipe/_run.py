"""Runs a whole pipeline, with its source and sinks, in this process."""

import ctypes
import json
import threading
import warnings
from collections.abc import Mapping
from typing import Any

from ._definition import Definition, Stages
from ._library import ShouldStop, in_thread, load, take_error


def run(
    pipeline: Stages, *, device: str = "auto", set: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Does what `gpipe run` does with a YAML file's path or a dict, and returns the report.

    If the run or any frame fails it raises `gpipe.Error`, whose `report` has the details. After
    Ctrl-C it first finishes the frames that it has taken.
    """
    library, definition = load(), Definition(pipeline, set)
    notes: list[str] = []
    stop, text, error = threading.Event(), ctypes.c_void_p(), ctypes.c_void_p()
    options = definition.options(device, None, notes)
    options.should_stop = ShouldStop(lambda _: stop.is_set())

    def work() -> dict[str, Any]:
        succeeded = library.gpipe_run(options, text, error)
        report: dict[str, Any] = json.loads(ctypes.string_at(text)) if text else {}
        ctypes.CDLL(None).free(text)
        if not succeeded:
            failure = take_error(error, definition.folder)
            failure.report = report or None
            raise failure
        return report

    future = in_thread(work)
    try:
        return future.result()
    except KeyboardInterrupt:
        stop.set()
        future.exception()
        raise
    finally:
        for note in notes:
            warnings.warn(note, RuntimeWarning, stacklevel=2)
