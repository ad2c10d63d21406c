"""A client of the JSON messages, written from docs/wire.md. It uses none of the server's code."""

import json
from itertools import count

JSON_ID, PIECE_ID = 0xFF00, 0xFF03


class JsonClient:
    """Over a client of `tests.framed`. `heard` has every byte of each message that it has read."""

    def __init__(self, framed, hello=True):
        self.framed, self.heard, self._ids = framed, b"", count(1)
        if hello:
            self.send(type="hello")

    def send(self, **fields):
        self.send_bytes(json.dumps(fields).encode())

    def send_bytes(self, payload):
        self.framed.send((JSON_ID, payload))

    def message(self):
        """A line is `{"type": "line", "text": ...}`."""
        payload = b""
        while True:
            message = self.framed.decode()
            self.framed.count += isinstance(message, str) or message[0] <= JSON_ID
            self.heard += message.encode() if isinstance(message, str) else message[1]
            if isinstance(message, str):
                return {"type": "line", "text": message}
            payload += message[1]
            if message[0] != PIECE_ID:
                return json.loads(payload)

    def through(self, *types):
        messages = [self.message()]
        while messages[-1]["type"] not in types:
            messages.append(self.message())
        return messages

    def next(self, *types):
        return self.through(*types)[-1]

    def exchange(self, type, **fields):
        """The messages up to the answer."""
        self.send(type=type, id=(request_id := next(self._ids)), **fields)
        messages = self.through("result", "error")
        while messages[-1]["id"] != request_id:
            messages += self.through("result", "error")
        return messages

    def ask(self, type, **fields):
        return self.exchange(type, **fields)[-1]

    def do(self, code):
        answer = self.ask("call", name="do", args={"code": code})
        assert answer["type"] == "result", answer
        return answer["value"]

    def get_token(self):
        self.send(type="token")
        self.framed.token, self.framed.count = self.next("token")["token"], 0
        return self

    def resume(self, old):
        self.send(type="resume", id=0, token=old.framed.token, received=old.framed.count)
        answer = self.next("resumed", "error")
        self.framed.token, self.framed.count = old.framed.token, old.framed.count
        return answer
