"""Live lists: their time beside RecTools', how near "near" is, what more lists cost, and the server under load."""

import asyncio
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from benchmarks.backtests import rectools
from benchmarks.harness import Product
from benchmarks.logs import Log
from benchmarks.workers import generated
from ra_ngcf.api import Recommender
from ra_ngcf.core import allocator, earth

POINTS = {
    "Times Square": (40.758, -73.9855),
    "Financial District": (40.7075, -74.0089),
    "Upper West Side": (40.787, -73.9754),
    "Harlem": (40.8116, -73.9465),
    "Park Slope": (40.671, -73.978),
    "Williamsburg": (40.7142, -73.9568),
    "Astoria": (40.7644, -73.9235),
    "Flushing": (40.7594, -73.83),
    "Fordham": (40.8618, -73.8905),
    "Bay Ridge": (40.6264, -74.0299),
}
FIVE_LISTS = """lists={
  coffee: {eligible: "category like '%Coffee%' or category like '%Café%'", k: 10}, again: {only_seen: true},
  varied: {max_per: {name: 1, category: 3}}, openings: {new_item_slots: 2}}"""
CLIENTS, LOAD_SECONDS = 32, 40


def live():
    past, later = Log.read("foursquare-nyc").cut()
    with tempfile.TemporaryDirectory() as folder:
        product = Product(past.write(Path(folder)))
        product("run")
        model, users = Recommender(product.config).load(), past.visits.user_id.unique()
        return {
            "rank": latency(model, users),
            "RecTools": rectools(past, later, folder),
            "median km": near_points(model, users, past.items),
            "next new place in the top 10": next_places(model, past, later),
            "server": under_load(product, users),
            "score": five_lists(product),
        }


def large():
    with tempfile.TemporaryDirectory() as folder:
        product = generated(folder, 10_000_000, "train.max_epochs=3", categories=True)
        ran = product("run")
        users = [f"user-{number}" for number in range(0, 400_000, 200)]
        before, model = psutil.Process().memory_info().rss, Recommender(product.config).load()
        allocator.release()
        held = (psutil.Process().memory_info().rss - before) / 1e9
        return {"run": ran, "rank": latency(model, users), "GB held": held, "score": five_lists(product)}


def latency(model, users):
    """In milliseconds."""

    def timed(call):
        seconds = []
        for user in users:
            start = time.perf_counter()
            call(user)
            seconds.append(time.perf_counter() - start)
        return dict(zip(("median", "99th"), (1000 * np.percentile(seconds, [50, 99])).round(2), strict=True))

    return {"alone": timed(model.rank), "near": timed(lambda user: model.rank(user, near=POINTS["Park Slope"]))}


def near_points(model, users, items):
    """Of a stranger's list and those of twenty users; and the least that any list of 20 could have."""
    positions, figures, everywhere = earth.positions(items[["latitude", "longitude"]].to_numpy()), {}, []
    for name, point in POINTS.items():
        km = [each.distance_km for user in (None, *users[:20]) for each in model.rank(user, near=point)]
        nearest = np.sort(earth.distance_km(positions, earth.positions(np.array(point))))[:20]
        figures[name] = {"ours": np.median(km).round(2), "the 20 nearest": np.median(nearest).round(2)}
        everywhere += km
    return figures | {"all ten": np.median(everywhere)}


def consecutive(past, later):
    """Later visits that are a user's first to a place, with where they were before it on the same day."""
    visits = later.sort_values(["user_id", "timestamp"]).merge(past.items[["item_id", "latitude", "longitude"]], "left")
    before = visits.groupby(["user_id", visits.timestamp.dt.date])[["item_id", "latitude", "longitude"]].shift()
    is_first = ~visits.duplicated(["user_id", "item_id"]) & visits.latitude.notna()
    is_first &= ~pd.MultiIndex.from_frame(visits[["user_id", "item_id"]]).isin(
        pd.MultiIndex.from_frame(past.visits[["user_id", "item_id"]])
    )
    found = visits[["user_id", "item_id"]].join(before.rename(columns={"item_id": "previous"}))
    return found[is_first & before.latitude.notna()]


def next_places(model, past, later):
    """Popular nearby is users / (1 + (km / scale)²)^power: as in backtests, and at its best on these same visits."""
    steps, own = consecutive(past, later), past.visits.groupby("user_id").item_id.agg(set)
    items = past.items.set_index("item_id").assign(users=past.visits.groupby("item_id").user_id.nunique())
    positions, hits = earth.positions(items[["latitude", "longitude"]].to_numpy()), []
    for step in steps.itertuples():
        here, settings = (step.latitude, step.longitude), {"k": 10, "exclude": [step.previous]}
        km = earth.distance_km(positions, earth.positions(np.array(here)))
        users = items.users.to_numpy() * ~items.index.isin([*own[step.user_id], step.previous])
        lists = {
            (scale, power): items.index[np.argsort(-users / (1 + (km / scale) ** 2) ** power)[:10]]
            for scale in (0.05, 0.3, 5)
            for power in (0.5, 0.75, 1)
        }
        for name, near in (("near", here), ("nightly", None)):
            lists[name] = [each.item_id for each in model.rank(step.user_id, near=near, **settings)]
        hits.append({name: step.item_id in found for name, found in lists.items()})
    rates = pd.DataFrame(hits).mean().round(4).to_dict()
    return {
        "visits": len(steps),
        "near": rates.pop("near"),
        "nightly": rates.pop("nightly"),
        "popular nearby": rates[5, 0.5],
        "popular nearby, the best of nine settings": max(rates.values()),
    }


def five_lists(product):
    one, five = (product("score", settings=settings)["seconds"] for settings in ([], [FIVE_LISTS]))
    return {"one list": one, "five": five, "times": round(five / one, 2)}


def under_load(product, users):
    """The model is published again every five seconds."""
    sets = [word for setting in product.settings for word in ("--set", setting)]
    command = [sys.executable, "-m", "ra_ngcf", "serve", "--port", "0", "--config", product.file, *sets]
    server = psutil.Popen(command, stderr=subprocess.PIPE, text=True)
    statuses, memory = [], []

    async def ask(port, number, end):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while time.monotonic() < end:
            user = users[(number + len(statuses)) % len(users)]
            writer.write(f"GET /recommend?user_id={user} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
            head = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
            statuses.append(int(head.split()[1]))

    async def publish(end):
        while time.monotonic() < end:
            await asyncio.to_thread(product.catalog.publish, product.catalog.serving().model_id)
            await asyncio.sleep(5)
            memory.append(round(server.memory_info().rss / 1e6))

    async def load(port, end):
        await asyncio.gather(publish(end), *(ask(port, number, end) for number in range(CLIENTS)))

    try:
        asyncio.run(load(int(re.search(r":(\d+),", server.stderr.readline())[1]), time.monotonic() + LOAD_SECONDS))
    finally:
        server.kill()
    swaps, failed = server.stderr.read().count("Now serving"), sum(status != 200 for status in statuses)
    return {"requests a second": round(len(statuses) / LOAD_SECONDS), "failed": failed, "swaps": swaps, "MB": memory}
