"""The village over HTTP and telnet at once: `pip install fastapi uvicorn`, then `uvicorn village_web:app` here."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI, HTTPException, Request
from village import Auction, Village

from jobserver import CallError, Server


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, object]]:
    port = int(os.environ.get("GAME_PORT", 7777))
    async with Server({"village": Village, "auction": Auction}, port=port) as server:
        yield {"server": server}


app = FastAPI(lifespan=lifespan)


async def call(request: Request, name: str, method: str, *args: object) -> Any:
    """A client that sends a request again with the same Idempotency-Key gets the first answer, and pays once."""
    request_id = request.headers.get("Idempotency-Key")
    try:
        return await request.state.server.call_room(f"village:{name}", method, *args, request_id=request_id)
    except ValueError as error:  # the key is too long
        raise HTTPException(400, f"{error}") from None
    except CallError as error:
        status = {"no_room": 404, "bad_arguments": 422, "failed": 500, "unavailable": 503}.get(error.code, 409)
        raise HTTPException(status, error.text) from None


@app.get("/villages/{name}")
async def look(request: Request, name: str) -> Any:
    return await call(request, name, "look")


@app.post("/villages/{name}/work")
async def work(request: Request, name: str) -> None:
    await call(request, name, "work")


@app.post("/villages/{name}/upgrade")
async def upgrade(request: Request, name: str, building: str) -> None:
    await call(request, name, "upgrade", building)


@app.post("/villages/{name}/bid")
async def bid(request: Request, name: str, gold: int) -> None:
    await call(request, name, "bid", gold)
