"""Runs a pipeline's stages on arrays, in this process."""

import itertools
import warnings
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, overload

from ._definition import Definition, Stages
from ._diagram import draw
from ._input import Input
from ._jobs import Handle, Job, Result
from ._masks import MaskFiller

_Outputs = str | Sequence[str] | None
_Meta = Mapping[str, Any] | None

_IN_FLIGHT = 3


def _names_of(outputs: _Outputs) -> tuple[str, ...] | None:
    return None if outputs is None else (outputs,) if isinstance(outputs, str) else tuple(outputs)


def _results_of(job: Job, outputs: _Outputs, with_details: bool = False) -> Any:
    if outputs is None or isinstance(outputs, str):
        return job.result(0, with_details)
    return {name: job.result(i, with_details) for i, name in enumerate(outputs)}


def _exists(results: Any) -> bool:
    return any(map(_exists, results.values())) if type(results) is dict else results is not None


class Pipeline:
    """A pipeline's stages, to call on NumPy, CuPy, PyTorch or JAX arrays.

    stages: a list as under `stages` in YAML, a whole pipeline as a dict, or a YAML file's path. An
        option that takes a file takes an array too. No source or sink is opened.
    device: "cpu", "cuda" or "cuda:N". By default an array on a GPU is processed there, and any
        other on the first GPU, or else on the CPU.
    set: values for the pipeline's variables.

    Threads that share a pipeline take turns. Failures raise `gpipe.Error`.
    """

    def __init__(
        self, stages: Stages, *, device: str = "auto", set: Mapping[str, Any] | None = None
    ) -> None:
        self._arguments = stages, device, set
        self._definition = Definition(stages, set)
        self._notes: list[str] = []
        self._masks, self._numbers = MaskFiller(), itertools.count()
        first = Handle(self._definition, device, None, self._notes)
        self.device = first.device
        """Where arrays on the host are processed."""
        self._stages: list[dict[str, Any]] = first.description["stages"]
        self._follows_arrays = device.lower() == "auto"
        self._handles: dict[tuple[int | None, tuple[str, ...] | None], Handle] = {}
        self._handles[first.gpu, None], self._usual_gpu = first, first.gpu

    @overload
    def __call__(
        self,
        array: Any,
        *,
        outputs: list[str] | tuple[str, ...],
        axes: str | None = None,
        meta: _Meta = None,
        seq: int | None = None,
        iq: bool = False,
    ) -> dict[str, Any]: ...

    @overload
    def __call__(
        self,
        array: Any,
        *,
        outputs: str | None = None,
        axes: str | None = None,
        meta: _Meta = None,
        seq: int | None = None,
        iq: bool = False,
    ) -> Any: ...

    def __call__(
        self,
        array: Any,
        *,
        outputs: _Outputs = None,
        axes: str | None = None,
        meta: _Meta = None,
        seq: int | None = None,
        iq: bool = False,
    ) -> Any:
        """The last stage's result, as the same kind of array and on the same device.

        It is None if a stage filters the frame or holds it back. `outputs` names another result,
        or several for a dict. `seq` counts the frames unless it is given. With `iq`, int8 or int16
        values whose last axis holds I and Q are complex.
        """
        results = _results_of(self._process(array, outputs, axes, meta, seq, iq), outputs)
        if self._notes:
            self._warn()
        return results

    def result(
        self,
        array: Any,
        output: str | None = None,
        *,
        axes: str | None = None,
        meta: _Meta = None,
        seq: int | None = None,
        iq: bool = False,
    ) -> Result | None:
        """As a call, but gives one result with its axes, meta and columns."""
        result: Result | None = self._process(array, output, axes, meta, seq, iq).result(0, True)
        self._warn()
        return result

    def map(
        self,
        frames: Iterable[Any],
        *,
        outputs: _Outputs = None,
        axes: str | None = None,
        meta: _Meta = None,
        iq: bool = False,
    ) -> Iterator[Any]:
        """The results of a series of frames, in order, with several frames in flight.

        A frame without a result is left out, and what stages such as `average` still hold comes at
        the end. An array may be filled again once the next has been asked for.
        """
        waiting: deque[tuple[Handle, Input, Job]] = deque()
        used: dict[Handle, None] = {}

        def finish(most: int) -> Iterator[Any]:
            while len(waiting) > most:
                handle, given, job = waiting.popleft()
                try:
                    handle.interruptibly(("wait", given.shape), job.wait)
                except BaseException:
                    waiting.clear()
                    raise
                self._warn()
                if _exists(results := _results_of(job, outputs)):
                    yield results

        try:
            for seq, array in enumerate(frames):
                given = Input(array, axes, meta, seq, iq, self._masks, self._usual_gpu is None)
                used[handle := self._handle_for(given, outputs)] = None
                start = partial(handle.submit, given)
                is_on_gpu = given.gpu is not None
                job = start() if is_on_gpu else handle.interruptibly(("start", given.shape), start)
                waiting.append((handle, given, job))
                # A result on a GPU is for the stream that is current now.
                yield from finish(0 if is_on_gpu else _IN_FLIGHT - 1)
            yield from finish(0)
        except BaseException as error:
            if isinstance(error, Exception):
                yield from finish(0)  # the frames before the bad one
            if not isinstance(error, KeyboardInterrupt):
                for handle in used:  # or the next series would start with this one's frames
                    list(handle.flush())
            raise
        for handle in used:
            yield from self._flush(handle, outputs)

    def flush(self, *, outputs: _Outputs = None) -> list[Any]:
        """Ends a series of calls with these outputs, and gives what the stages still held."""
        names = _names_of(outputs)
        handles = [handle for key, handle in self._handles.items() if key[1] == names]
        return [results for handle in handles for results in self._flush(handle, outputs)]

    def __repr__(self) -> str:
        return f"<gpipe.Pipeline on {self.device}: {', '.join(s['id'] for s in self._stages)}>"

    def _repr_svg_(self) -> str:
        return draw(self._stages)

    def __reduce__(self) -> tuple[Any, ...]:
        stages, device, variables = self._arguments
        return partial(Pipeline, device=device, set=variables), (stages,)

    def _handle_for(self, given: Input, outputs: _Outputs) -> Handle:
        gpu = given.gpu if given.gpu is not None and self._follows_arrays else self._usual_gpu
        names = _names_of(outputs)
        handle = self._handles.get((gpu, names))
        if handle and not handle.is_inherited():
            return handle
        made = Handle(self._definition, "cpu" if gpu is None else f"cuda:{gpu}", names, self._notes)
        if handle:
            del self._handles[gpu, names]
        return self._handles.setdefault((gpu, names), made)

    def _process(
        self,
        array: Any,
        outputs: _Outputs,
        axes: str | None,
        meta: _Meta,
        seq: int | None,
        iq: bool,
    ) -> Job:
        number = next(self._numbers) if seq is None else seq
        given = Input(array, axes, meta, number, iq, self._masks)
        handle = self._handle_for(given, outputs)
        if given.gpu is not None:
            return handle.submit(given).wait()
        return handle.interruptibly(given.shape, lambda: handle.submit(given).wait())

    def _flush(self, handle: Handle, outputs: _Outputs) -> list[Any]:
        jobs = [] if handle.is_inherited() else list(handle.flush())
        self._numbers = itertools.count()
        self._warn()
        return list(filter(_exists, (_results_of(job, outputs) for job in jobs)))

    def _warn(self) -> None:
        while self._notes:
            warnings.warn(self._notes.pop(0), RuntimeWarning, stacklevel=3)
