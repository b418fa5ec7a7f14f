"""`serve`: live lists over HTTP. It has no authentication, and belongs behind the app's own server."""

import contextlib
import gc
import ipaddress
import logging
import socket
import threading
from collections.abc import AsyncIterator
from typing import Annotated, Any, Literal

import uvicorn
from anyio import to_thread
from fastapi import FastAPI, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field
from starlette.exceptions import HTTPException
from starlette.middleware.trustedhost import TrustedHostMiddleware

from ra_ngcf import api
from ra_ngcf.api import Recommender
from ra_ngcf.config.settings import MAX_K, Config
from ra_ngcf.core import allocator, console
from ra_ngcf.errors import NotFound, UserError, explain, printable
from ra_ngcf.lake.catalog import Catalog
from ra_ngcf.lake.records import Publication, ScoringRun

POLL_SECONDS = 2
THREADS = 2  # ranking holds Python's lock for most of its time, so more would only queue on it
MOST_ITEMS, LONGEST_ID = 1000, 1000
LONGEST_REQUEST_BYTES = 2**16
LOOPBACK_NAMES = ["localhost", "127.0.0.1", "[::1]"]

Text = Annotated[str, Field(max_length=LONGEST_ID)]
Ids = Annotated[list[str], Field(max_length=MOST_ITEMS, description="Item ids: repeat it, or use commas.")]


class Asked(BaseModel):
    model_config = ConfigDict(extra="forbid")

    k: int | None = Field(default=None, ge=1, le=MAX_K)
    list_name: Text | None = Field(default=None, alias="list", description="A named list of the config.")


class ForUser(Asked):
    user_id: Text | None = None
    near: Text | None = Field(default=None, description="LAT,LON of where the user stands.")
    radius_km: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    visited: Ids = []
    exclude: Ids = []


class ForItem(Asked):
    item_id: Text


class Item(BaseModel):
    rank: int
    item_id: str
    name: str | None
    score: float
    source: str
    reason: str
    distance_km: float | None


class Answer(BaseModel):
    model_id: str
    items: list[Item]
    unknown_user: bool = False
    unknown_items: list[str] = []


class Health(BaseModel):
    status: Literal["ok"]
    model_id: str


class Failure(BaseModel):
    error: Literal["bad_request", "not_found"]
    message: str


class Follower:
    """The recommender of the newest publication and scoring. The next is loaded whole before it takes over."""

    def __init__(self, config: Config) -> None:
        self._config, self._lake, self._version = config, Catalog(config).lake, -1
        self._seen = self._newest()
        self.current = Recommender(config).load()

    def follow(self, stop: threading.Event) -> None:
        complaint = None
        while not stop.wait(POLL_SECONDS):
            try:
                self._refresh()
                complaint = None
            except Exception as error:  # the model that is loaded goes on answering, and this is tried again
                if complaint != (complaint := explain(error) or repr(error)):
                    console.err.print(printable(f"Still serving {self.current.model_id}: {complaint}"))

    def _refresh(self) -> None:
        if (version := self._lake.delta("catalog").version()) == self._version:
            return
        if (newest := self._newest()) != self._seen:
            self.current, self._seen = Recommender(self._config).load(), newest
            gc.collect()
            allocator.release()
            console.err.print(f"Now serving {self.current.model_id}")
        self._version = version

    def _newest(self) -> list[Any]:
        catalog = Catalog(self._config)
        return [entry.created_at for kind in (Publication, ScoringRun) for entry in catalog.history(kind)[-1:]]


def application(config: Config, hosts: list[str] | None = None) -> FastAPI:
    """Given `hosts`, it answers only to those names, so that a web page cannot reach it by rebinding its own."""
    follower = Follower(config)

    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        to_thread.current_default_thread_limiter().total_tokens = THREADS
        stop = threading.Event()
        threading.Thread(target=follower.follow, args=[stop], daemon=True).start()
        yield
        stop.set()

    # The pages that draw /openapi.json fetch their scripts from elsewhere, so they are off.
    failures: Any = {400: {"model": Failure}, 404: {"model": Failure}, 422: {"model": Failure}}
    app = FastAPI(title="ra-ngcf", lifespan=lifespan, docs_url=None, redoc_url=None, responses=failures)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts)
    for kind in (UserError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _failure)

    @app.get("/recommend", response_model=Answer)
    def recommend(asked: Annotated[ForUser, Query()]) -> JSONResponse:
        """A list for a user, for some visits, for where someone stands, or for all of those."""
        model = follower.current
        visited, exclude = model.item_ids(asked.visited), model.item_ids(asked.exclude)
        if max(len(visited), len(exclude)) > MOST_ITEMS:
            raise UserError(f"visited and exclude each take at most {MOST_ITEMS:,} items.")
        options: Any = {"radius_km": asked.radius_km, "exclude": exclude, "list": asked.list_name}
        found = model.rank(asked.user_id or None, visited, asked.near or None, asked.k, **options)
        unknown = [item_id for item_id in visited if not model.knows(item_id)]
        return _answer(model, found, unknown_user=bool(found and found[0].unknown_user), unknown_items=unknown)

    @app.get("/similar", response_model=Answer)
    def similar(asked: Annotated[ForItem, Query()]) -> JSONResponse:
        """Items like this one."""
        model = follower.current
        return _answer(model, model.similar(asked.item_id, asked.k, list=asked.list_name))

    @app.get("/health")
    async def health() -> Health:
        return Health(status="ok", model_id=follower.current.model_id)

    return app


def serve(config: Config, host: str, port: int) -> None:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listening = socket.create_server(address, family=family, backlog=2048)
    except OSError as error:
        raise UserError(f"Cannot listen on {host}:{port}: {error}.") from None
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    is_loopback = ipaddress.ip_address(address[0]).is_loopback
    api.logger.setLevel(logging.ERROR)  # answers name the unknown items
    app = application(config, [*LOOPBACK_NAMES, host] if is_loopback else None)
    warning = "" if is_loopback else " Anyone who can reach it can read any user's list."
    console.err.print(
        f"Listening on http://{host}:{listening.getsockname()[1]}, with /recommend, /similar and /health.{warning}"
    )
    options: Any = {"log_level": "warning", "http": "h11", "h11_max_incomplete_event_size": LONGEST_REQUEST_BYTES}
    uvicorn.Server(uvicorn.Config(app, **options)).run([listening])


def _answer(model: Recommender, found: api.Recommendations, **more: Any) -> JSONResponse:
    items = [{name: getattr(each, name) for name in Item.model_fields} for each in found]
    return JSONResponse({"model_id": model.model_id, "items": items, "unknown_user": False, "unknown_items": []} | more)


def _failure(_: Request, error: Exception) -> JSONResponse:
    status, message = 404 if isinstance(error, NotFound) else 400, str(error)
    if isinstance(error, RequestValidationError):
        status, message = 422, "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors()[:3])
    elif isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    return JSONResponse(
        Failure(error="not_found" if status == 404 else "bad_request", message=message).model_dump(), status
    )
