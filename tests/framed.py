"""Blocking clients for the packet and web ports. They use none of the server's code, and can stop at any byte."""

import socket
import struct

from tests.support import TIMEOUT

TEXT, BINARY, CLOSE, PING, PONG = 1, 2, 8, 9, 10


def frame(opcode, payload=b"", *, fin=True, length=None, mask=b"\1\2\3\4"):
    length = len(payload) if length is None else length
    size = bytes([0x80 | length]) if length < 126 else struct.pack("!BH", 0xFE, length) if length < 2**16 else None
    masked = bytes(byte ^ mask[at % 4] for at, byte in enumerate(payload))
    return bytes([fin << 7 | opcode]) + (size or struct.pack("!BQ", 0xFF, length)) + mask + masked


def upgrade_request(path="/", **headers):
    usual = {"Host": "127.0.0.1", "Upgrade": "websocket", "Connection": "Upgrade"}
    usual |= {"Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==", "Sec-WebSocket-Version": "13"}
    lines = [f"{name.replace('_', '-')}: {value}\r\n" for name, value in (usual | headers).items()]
    return f"GET {path} HTTP/1.1\r\n{''.join(lines)}\r\n".encode()


class Framed:
    """A message is a line, or `(packet_id, payload)`. `count` is how many it has read since its token."""

    def __init__(self, port, *, first=b"", tls=None):
        self.socket = socket.create_connection(("127.0.0.1", port), TIMEOUT)
        self.socket.sendall(first)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname="127.0.0.1")
        self.count, self.token = 0, None
        self.bytes_left = None  # that it may read

    def send(self, *messages):
        self.socket.sendall(b"".join(map(self.encode, messages)))

    def read(self, size):
        data = b""
        while len(data) < size:
            wanted = size - len(data) if self.bytes_left is None else min(size - len(data), self.bytes_left)
            if not (more := wanted and self.socket.recv(wanted)):
                raise EOFError
            data += more
            if self.bytes_left is not None:
                self.bytes_left -= len(more)
        return data

    def message(self):
        message = self.decode()
        self.count += 1
        return message

    def through(self, *texts):
        messages = [self.message()]
        while not any(text in str(messages[-1]) for text in texts):
            messages.append(self.message())
        return messages

    def ask(self, line, *texts):
        self.send(line)
        return self.through(*texts)[-1]

    def rest(self):
        messages = []
        try:
            while True:
                messages.append(self.message())
        except (EOFError, ConnectionResetError):
            return messages

    def get_token(self):
        self.token, self.count = self.ask("/resume", "* Resume ").split()[2], 0
        return self

    def resume(self, old, count=None, more=""):
        """Gives the answer."""
        count = old.count if count is None else count
        answer = self.ask(f"/resume {old.token} {count} {more}".rstrip(), "* Resumed", "! ")
        self.token, self.count = old.token, count
        return answer

    def reset(self):
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()

    def close(self):
        self.socket.close()


class PacketClient(Framed):
    port_name = "packet_port"

    @staticmethod
    def encode(message):
        if isinstance(message, str):
            text = message.encode("utf-16-le")
            message = 1, struct.pack("<H", len(text)) + text
        return struct.pack("<HH", 4 + len(message[1]), message[0]) + message[1]

    def decode(self):
        size, packet_id = struct.unpack("<HH", self.read(4))
        payload = self.read(size - 4)
        return payload[6:].decode("utf-16-le") if packet_id == 2 else (packet_id, payload)


class WebClient(Framed):
    port_name = "web_port"

    def __init__(self, port, *, first=b"", tls=None, **headers):
        super().__init__(port, first=first, tls=tls)
        self.close_code = self.close_reason = None
        self.response, self.pings, self.answers_pings = b"", 0, True
        self.socket.sendall(upgrade_request(**headers))
        while not self.response.endswith(b"\r\n\r\n"):
            self.response += self.read(1)
        self.status = int(self.response.split()[1])

    @staticmethod
    def encode(message):
        if isinstance(message, str):
            return frame(TEXT, message.encode())
        return frame(BINARY, struct.pack("<H", message[0]) + message[1])

    def decode(self):
        while True:
            first, length = self.read(2)
            if length >= 126:
                length = int.from_bytes(self.read(2 if length == 126 else 8), "big")
            opcode, payload = first & 0x0F, self.read(length)
            if opcode == TEXT:
                return payload.decode()
            if opcode == BINARY:
                return int.from_bytes(payload[:2], "little"), payload[2:]
            if opcode == CLOSE:
                self.close_code, self.close_reason = int.from_bytes(payload[:2], "big"), payload[2:].decode()
                raise EOFError
            self.pings += opcode == PING
            if opcode == PING and self.answers_pings:
                self.socket.sendall(frame(PONG, payload))
