"""The Python worker. ../whole/README.md describes its input and output."""

import socket
import sys
from threading import Thread
from typing import Any

from redis.cluster import ClusterNode, RedisCluster
from redis.exceptions import LockError

import redis_guard

MODES: dict[str, Any] = {"plain": {}, "consistent": {"max_staleness": 0}, "fresh": {"fresh": True}}


def spell(outcome: redis_guard.Outcome[str]) -> str:
    try:
        row = outcome.value()
    except redis_guard.RefusedError:
        return "!"
    return "-" if row is None else "~" * (outcome.status.name == "STALE") + row


class Lane:
    lock: redis_guard.Lock

    def __init__(self, port: int, guard: redis_guard.Guard, caches: dict[str, Any]) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port))
        self.lines = self.socket.makefile()
        self.guard, self.caches = guard, caches

    def serve(self) -> None:
        for line in self.lines:
            try:
                reply = self.answer(*line.split())
            except (redis_guard.GuardError, LockError, OSError) as error:
                print(error, file=sys.stderr)
                reply = "ERROR"
            self.socket.sendall(f"{reply}\n".encode())

    def answer(self, verb: str, *words: str) -> str:
        match verb, *words:
            case ["heap"]:
                pass
            case ["verify"]:
                self.lock.verify()
            case ["unlock"]:
                self.lock.release()
            case ["invalidate", prefix, id]:
                self.caches[prefix].invalidate(id)
            case ["invalidate-tag", prefix, id]:
                self.guard.invalidate_tag(prefix + id)
            case ["lock", key, length]:
                self.lock = self.guard.lock(key, int(length) / 1000, blocking_timeout=0.1)
                return str(self.lock.fence) if self.lock.acquire() else "TAKEN"
            case _:
                return " ".join(map(spell, self.read(verb, *words)))
        return "OK"

    def read(self, verb: str, prefix: str, mode: str, *ids: str) -> list[redis_guard.Outcome[str]]:
        cache = self.caches[prefix]
        if verb == "many":
            outcomes = cache.read_many(ids, self.load, **MODES[mode])
            return [outcomes[id] for id in ids]

        def load_one(id: str) -> object:
            row = self.load([id]).get(id)
            return row if verb == "get" else redis_guard.Row(row, tags=[prefix + id])

        return [cache.read(ids[0], load_one, **MODES[mode])]

    def load(self, ids: list[str]) -> dict[str, str]:
        self.socket.sendall(f"LOAD {' '.join(ids)}\n".encode())
        rows = self.lines.readline().split()
        if rows == ["FAILED"]:
            raise OSError("the database has failed")
        return {id: row for id, row in zip(ids, rows, strict=True) if row != "-"}


def main(port: int, lanes: int, *ports: int) -> None:
    node: Any = ClusterNode
    nodes = [node("127.0.0.1", it) for it in ports]
    connection = RedisCluster(startup_nodes=nodes, username="python", password="secret")
    guard = redis_guard.Guard(connection, local_cache=5000)
    settings: dict[str, Any] = {
        "order:": {"filter": "orders", "shards": 8},
        "orders-of:": {},
        "coupon:": {},
    }
    caches = {
        prefix: guard.cache(prefix, redis_guard.TEXT, refresh_inline=True, **more)
        for prefix, more in settings.items()
    }
    threads = [Thread(target=Lane(port, guard, caches).serve) for _ in range(lanes)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
