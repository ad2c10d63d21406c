"""Werewolf, with logins: `pip install fastapi uvicorn pyjwt`, then in this folder

    export WEREWOLF_SECRET=$(openssl rand -hex 32)    # keep it, or a deploy logs everyone out
    uvicorn werewolf_web:app
    curl -X POST 'localhost:8000/login?name=ann'      # once for each player

Open http://localhost:8080, or telnet to port 7777, and type /login and that token, within 30 s. Each token is a
new player, so keep yours to get your seat back. GAME_PORT and WEB_PORT pick other ports.
"""

import os
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import jwt
from fastapi import FastAPI
from fastapi.responses import PlainTextResponse
from werewolf import KINDS

from jobserver import Server, User

SECRET = os.environ["WEREWOLF_SECRET"]
TOKEN_SECONDS = 24 * 3600


async def authenticate(credential: str) -> User | None:
    try:
        claims = jwt.decode(credential, SECRET, algorithms=["HS256"], options={"require": ["exp", "sub"]})
    except jwt.InvalidTokenError:
        return None
    return User(id=claims["sub"], name=claims["name"])


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, object]]:
    ports = {"port": int(os.environ.get("GAME_PORT", 7777)), "web_port": int(os.environ.get("WEB_PORT", 8080))}
    async with Server(KINDS, authenticate=authenticate, require_login=True, **ports) as server:
        yield {"server": server}


app = FastAPI(lifespan=lifespan)


@app.post("/login", response_class=PlainTextResponse)
async def login(name: str) -> str:
    """Anyone gets a new account. A real game would check a password here, and use its own account's id."""
    claims = {"sub": uuid.uuid4().hex, "name": name, "exp": int(time.time()) + TOKEN_SECONDS}
    return jwt.encode(claims, SECRET, algorithm="HS256") + "\n"
