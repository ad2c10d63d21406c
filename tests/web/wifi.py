"""A network between a browser and a server that can fail: a TCP relay on loopback."""

import contextlib
import socket
import threading
import time

from tests.support import wait_until


def _unmasked(frames):
    """The payloads of a browser's frames, as long as they are under 64 KiB."""
    payloads = b""
    while len(frames) >= 6:
        size, mask_at = (int.from_bytes(frames[2:4]), 4) if frames[1] == 0xFE else (frames[1] & 0x7F, 2)
        mask, payload, frames = frames[mask_at:][:4], frames[mask_at + 4 :][:size], frames[mask_at + 4 + size :]
        payloads += bytes(byte ^ mask[at % 4] for at, byte in enumerate(payload))
    return payloads


class Wifi:
    def __init__(self, target):
        self.target, self._listener = target, socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._sockets, self._dead, self._up = [], set(), True
        self._delayed_text, self.delayed, self._unheard, self._websockets = None, None, {}, []
        self.bytes_per_second = float("inf")
        threading.Thread(target=self._accept, daemon=True).start()

    def fail(self):
        """In silence. What is connected stays dead even after `mend`, as when a phone gets a new address."""
        self._up = False
        self._dead.update(self._sockets)

    def mend(self):
        self._up = True

    def fail_websockets(self):
        """In silence, and only those that are open. A reload may use a spare connection that the browser has made."""
        self._dead.update(self._websockets)

    def delay(self, text):
        """The next message from a browser that has this text is kept in `delayed`, and its connection dies."""
        self._delayed_text = text.encode()

    def deliver_late(self, answer):
        """Waits for the server's answer, which no browser hears."""
        far, data = self.delayed
        self._unheard[far] = b""
        far.sendall(data)
        return wait_until(lambda: answer.encode() in self._unheard[far])

    def hang_up(self):
        for sock in self._sockets.copy():
            with contextlib.suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._sockets.append(self._listener)
        self.hang_up()
        for sock in self._sockets:
            sock.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                self._sockets.append(near := self._listener.accept()[0])
                try:
                    self._sockets.append(far := socket.create_connection(("127.0.0.1", self.target)))
                except OSError:
                    near.close()
                    continue
                far.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)  # so that a slow link shows at the server
                if not self._up:
                    self._dead.update((near, far))
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                if data.startswith(b"HTTP/1.1 101"):
                    self._websockets += source, sink
                if self._delayed_text and self._delayed_text in _unmasked(data):
                    self._dead.update((source, sink))
                    self._delayed_text, self.delayed = None, (sink, data)
                elif source not in self._dead:
                    sink.sendall(data)
                    time.sleep(len(data) / self.bytes_per_second)
                elif source in self._unheard:
                    self._unheard[source] += data
        with contextlib.suppress(OSError):
            if source not in self._dead:
                sink.shutdown(socket.SHUT_WR)
