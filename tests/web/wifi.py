"""A network between a browser and a server that can fail: a TCP relay on loopback."""

import contextlib
import socket
import threading


class Wifi:
    def __init__(self, target):
        self.target, self._listener = target, socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._sockets, self._dead, self._up = [], set(), True
        threading.Thread(target=self._accept, daemon=True).start()

    def fail(self):
        """In silence. What is connected stays dead even after `mend`, as when a phone gets a new address."""
        self._up = False
        self._dead.update(self._sockets)

    def mend(self):
        self._up = True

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
                if not self._up:
                    self._dead.update((near, far))
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                if source not in self._dead:
                    sink.sendall(data)
        with contextlib.suppress(OSError):
            if source not in self._dead:
                sink.shutdown(socket.SHUT_WR)
