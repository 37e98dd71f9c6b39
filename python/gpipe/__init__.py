"""Run gpipe's pipelines on arrays, or send arrays to a running one and subscribe to its results."""

from ._dlpack import DeviceArray
from ._jobs import Result
from ._message import End, Error, Frame
from ._pipeline import Pipeline
from ._run import run
from ._sender import Sender
from ._sockets import Keys
from ._subscriber import Subscriber

__all__ = [
    "DeviceArray",
    "End",
    "Error",
    "Frame",
    "Keys",
    "Pipeline",
    "Result",
    "Sender",
    "Subscriber",
    "run",
]
