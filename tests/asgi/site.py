"""A site with a game under /play. The server's other settings come from `JOBSERVER_*` variables."""

import asyncio
from contextlib import asynccontextmanager
from contextvars import ContextVar

from fastapi import FastAPI
from fastapi.responses import HTMLResponse

from jobserver import Room, SavedRoom, Server, User, action, shared_view

TENANT = ContextVar("tenant", default=None)
DEPARTURES = "departures.txt"


class Stage(Room):
    blob = ""

    @shared_view
    def size(self):
        return self.blob

    @action
    def do(self, session, code: str):
        return eval(code, {"room": self, "me": session, "TENANT": TENANT})

    def on_message(self, session, text):
        self.broadcast(text, sender=session)

    def on_packet(self, session, packet_id, payload):
        session.send_packet(packet_id, payload[::-1])

    def on_connection_lost(self, session):
        self.broadcast(f"{session.name} lost", skip=session)

    def on_connection_restored(self, session, fresh):
        session.send("you were lost")

    def on_leave(self, session, reason):
        with open(DEPARTURES, "a") as file:
            print(session.name, reason, file=file)


class Diary(SavedRoom):
    open_on_join = True

    @action
    def write(self, session, text: str):
        self.state["text"] = text

    @shared_view
    def text(self):
        return self.state.get("text")


async def identify(request):
    name = request.cookies.get("user") or request.query.get("user")
    if name == "broken":
        raise KeyError("a secret")
    await asyncio.sleep(0)
    seen = {"agent": request.headers.get("User-Agent"), "cookies": dict(request.cookies), "tenant": TENANT.get()}
    return User(f"id-{name}", name, {**seen, "scope": request.scope and request.scope["type"]}) if name else None


async def authenticate(credential):
    return User(f"id-{credential}", credential)


KINDS = {"stage": Stage, "diary": Diary}
server = Server(KINDS, port=None, metrics_port=0, flush_interval=0.02, identify=identify)


@asynccontextmanager
async def lifespan(app):
    async with server:
        yield


site = FastAPI(lifespan=lifespan)
site.mount("/play", server.asgi)


@site.get("/metrics-port")
def metrics_port():
    return server.metrics_port


@site.get("/", response_class=HTMLResponse)
def home():
    return "<!doctype html><title>A site</title>"


async def app(scope, receive, send):
    if scope["type"] != "lifespan":
        TENANT.set("acme")
    await site(scope, receive, send)


async def routed_by_hand(scope, receive, send):
    """As under Django, which has no lifespan and no mounts."""
    is_ours = scope["type"] == "lifespan" or scope["path"].startswith("/play/")
    await (server.asgi if is_ours else site)(scope, receive, send)
