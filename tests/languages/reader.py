"""The Python reader. README.md describes its input and output."""

import json
import sys
from typing import Any

import redis
from redis.exceptions import LockNotOwnedError

import redis_guard


def load(_id: object) -> object:
    print("LOADING", flush=True)
    return json.loads(sys.stdin.readline())


class Teller:
    lock: redis_guard.Lock

    def answer(self, guard: redis_guard.Guard, verb: str, *words: str) -> str:
        try:
            if verb == "lock":
                key, length, wait = words
                self.lock = guard.lock(key, int(length) / 1000, blocking_timeout=int(wait) / 1000)
                return f"HELD {self.lock.fence}" if self.lock.acquire() else "TAKEN"
            (self.lock.verify if verb == "verify" else self.lock.release)()
        except LockNotOwnedError:
            return "LOST"
        except redis_guard.GuardError:
            return "UNAVAILABLE"
        return "OK"


def connect(topology: str, address: str) -> Any:
    if topology == "sentinel":
        host, port = address.split(":")
        sentinel: Any = redis.Sentinel
        return sentinel([(host, int(port))]).master_for("guard")
    url = f"redis://{address}"
    return (redis.RedisCluster if topology == "cluster" else redis.Redis).from_url(url)


def main(topology: str, address: str, relaxed: str = "") -> None:
    connection, teller = connect(topology, address), Teller()
    guard = redis_guard.Guard(connection, timeout=60, replica_wait=0 if relaxed else 1)
    orders = guard.cache("order:", filter="orders", shards=64, max_wait=60, lease=60)
    for line in sys.stdin:
        if line.startswith(("lock", "verify", "unlock")):
            print(teller.answer(guard, *line.split()), flush=True)
            continue
        if line == "clear\n":
            orders.clear()
            print("OK", flush=True)
            continue
        verb, kind, text = line.removesuffix("\n").split(" ", 2)
        order_id = int(text) if kind == "int" else text
        if verb == "created":
            orders.created(order_id)
            print("OK", flush=True)
        else:
            outcome = orders.read(order_id, load)
            print(outcome.status.name, json.dumps(outcome.value()), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
