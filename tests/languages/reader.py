"""The Python reader. README.md describes its input and output."""

import json
import sys

import redis

import redis_guard


def load(_id: object) -> object:
    print("LOADING", flush=True)
    return json.loads(sys.stdin.readline())


def main(topology: str, address: str) -> None:
    url = f"redis://{address}"
    connection = (redis.RedisCluster if topology == "cluster" else redis.Redis).from_url(url)
    guard = redis_guard.Guard(connection, timeout=60)
    orders = guard.cache("order:", filter="orders", shards=64, max_wait=60, lease=60)
    for line in sys.stdin:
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
