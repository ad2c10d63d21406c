"""The shooter and its page on one port: `pip install fastapi uvicorn`, then in this folder

    uvicorn shooter_web:app --timeout-graceful-shutdown 3

Open http://localhost:8000 in two windows, or add players with `python shooter_bots.py --url ws://localhost:8000/play/`.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import FileResponse
from shooter import Shooter

from jobserver import Server

HERE = Path(__file__).parent
server = Server({"shooter": Shooter}, port=None, flush_interval=0.05)


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with server:
        yield


app = FastAPI(lifespan=lifespan)
app.mount("/play", server.asgi)


@app.get("/")
def page() -> FileResponse:
    return FileResponse(HERE / "shooter.html")


@app.get("/shooter.js")
def script() -> FileResponse:
    return FileResponse(HERE / "shooter.js", media_type="text/javascript")
