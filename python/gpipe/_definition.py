"""Turns a pipeline and its variables, as Python gives them, into the library's options."""

import ctypes
import json
import os
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from ._arrays import to_numpy
from ._library import Options, Warn, text_list
from ._message import plain

Stages: TypeAlias = "str | os.PathLike[str] | Sequence[Any] | Mapping[str, Any]"

_MOST_LISTED = 8  # an option takes up to a number for each axis


def _close_all(descriptors: list[int]) -> None:
    for descriptor in descriptors:
        os.close(descriptor)


class Definition:
    """Arrays among the options become .npy files in memory, which last as long as this does."""

    def __init__(self, stages: Stages, variables: Mapping[str, Any] | None) -> None:
        self._files: list[int] = []
        weakref.finalize(self, _close_all, self._files)
        self._yaml: bytes | None = None
        if isinstance(stages, str | os.PathLike):
            given = os.fspath(stages)
        else:
            given, self._yaml = "<stages>", self._text_of(stages).encode()
        self._path = os.path.abspath(given)
        self.folder = "" if os.path.isabs(given) else os.path.join(os.getcwd(), "")
        """What errors need not repeat."""
        self._settings = [
            f"{name}={self._setting_of(value)}" for name, value in (variables or {}).items()
        ]

    def options(self, device: str, outputs: Sequence[str] | None, notes: list[str]) -> Options:
        """Warnings are appended to `notes`. Keep the options for as long as that may happen."""
        return Options(
            struct_size=ctypes.sizeof(Options),
            path=os.fsencode(self._path),
            yaml=self._yaml,
            device=device.encode(),
            set=text_list(self._settings),
            outputs=None if outputs is None else text_list(outputs),
            warn=Warn(lambda _, message: notes.append(message.decode(errors="replace"))),
        )

    def _text_of(self, stages: Sequence[Any] | Mapping[str, Any]) -> str:
        """JSON is YAML too. Stage N of a list is on line N, which errors then name."""
        if isinstance(stages, Mapping):
            return self._json_of(stages)
        return '{"stages": [' + ",\n".join(map(self._json_of, stages)) + "]}"

    def _setting_of(self, value: Any) -> str:
        value = self._without_arrays(value)
        return value if isinstance(value, str) else self._json_of(value)

    def _json_of(self, value: Any) -> str:
        return json.dumps(plain(self._without_arrays(value)), ensure_ascii=False)

    def _without_arrays(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: self._without_arrays(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._without_arrays(item) for item in value]
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        return self._store(to_numpy(value)) if hasattr(value, "__dlpack__") else value

    def _store(self, array: Any) -> Any:
        """A few numbers stay numbers, since options such as `sigma` take no file."""
        if np.ma.is_masked(array):
            array = array.astype(np.result_type(array.dtype, "f4")).filled(np.nan)
        array = np.asarray(array, "u1" if array.dtype == bool else None)
        is_few = array.ndim <= 1 and array.size <= _MOST_LISTED and array.dtype.kind != "c"
        if is_few and np.isfinite(array).all():
            return array.tolist()
        self._files.append(descriptor := os.memfd_create("gpipe"))
        with open(descriptor, "wb", closefd=False) as file:
            np.save(file, array, allow_pickle=False)
        return f"/proc/self/fd/{descriptor}"
