"""Python values between two processes. Arrays go straight from their memory to the socket."""

import pickle
import socket
import struct
from multiprocessing.connection import wait
from typing import Any

import numpy as np

# With room for a whole round, the sender need not wait for the receiver.
_BUFFER_BYTES = 2**22
_COUNT = struct.Struct("<Q")


class Channel:
    """One end. A closed or broken one raises `OSError`."""

    def __init__(self, end: socket.socket) -> None:
        self._socket = end
        end.settimeout(None)
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)

    def send(self, value: object) -> None:
        """The count of parts, their sizes, the pickle, and then its arrays."""
        arrays: list[pickle.PickleBuffer] = []
        pickled = pickle.dumps(value, 5, buffer_callback=arrays.append)
        parts = [array.raw() for array in arrays]
        sizes = [len(pickled), *map(len, parts)]
        self._socket.sendall(b"".join(map(_COUNT.pack, [len(sizes), *sizes])) + pickled)
        for part in filter(None, parts):
            self._socket.sendall(part)

    def has_message(self, seconds: float = 0.0) -> bool:
        """Whether one arrives within this time, or the other end has closed."""
        return bool(wait([self._socket], seconds))

    def receive(self) -> Any:
        """Wait for a value."""
        (count,) = _COUNT.unpack(self._read(_COUNT.size))
        pickled, *arrays = (
            self._read(size) for (size,) in _COUNT.iter_unpack(self._read(count * _COUNT.size))
        )
        return pickle.loads(pickled, buffers=arrays)

    def _read(self, size: int) -> memoryview:
        rest = whole = np.empty(size, np.uint8).data
        while rest:
            if not (count := self._socket.recv_into(rest)):
                raise ConnectionResetError("the other process has ended")
            rest = rest[count:]
        return whole

    def close(self) -> None:
        """The other end then raises."""
        self._socket.close()
