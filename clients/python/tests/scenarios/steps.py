"""Runs a scenario's steps, and checks their results."""

import asyncio
import itertools
import json
import re
import time

from servers import PATIENCE, SERVICE
from support import until

from .calls import Calls
from .database import Database

FIELDS = {"do", "with", "is", "all", "min", "max", "eventually", "pick", "save", "times", "start"}
FIELDS |= {"client", "cache", "fresh", "max_staleness", "caller", "load", "soft", "settle", "trust"}
FIELDS |= {"repeat", "steps"}


def words(line):
    result = []
    for word in line.split():
        span = re.fullmatch(r"(\d+)\.\.(\d+)", word)
        result += map(str, range(int(span[1]), int(span[2]) + 1)) if span else [word]
    return result


def passes(step, results):
    joined = ", ".join(results)
    if "is" in step:
        is_expected = re.fullmatch(step["is"], joined, re.DOTALL)
    elif "all" in step:
        is_expected = results and all(re.fullmatch(step["all"], it, re.DOTALL) for it in results)
    else:
        is_expected = not any(it.startswith("ERROR") for it in results)
    if "min" in step or "max" in step:
        number = int(joined) if re.fullmatch(r"-?\d+", joined) else None
        return number is not None and step.get("min", number) <= number <= step.get("max", number)
    return bool(is_expected)


class Run:
    def __init__(self, scenario, servers, flavour):
        self.scenario, self.servers, self.flavour = scenario, servers, flavour
        self.database = Database(words(scenario.get("rows", "1..3")), flavour)
        self.calls = Calls(flavour, servers and servers.connect(flavour.driver), self.database)
        self.saved, self.started = {}, {}

    async def main(self):
        if policy := self.scenario.get("policy"):
            policies = json.dumps({"order:": policy})
            assert set(self.servers.each("CONFIG", "SET", "guard.policies", policies)) == {"OK"}
        try:
            await self.steps(self.scenario["steps"])
        finally:
            for guard in set(self.calls.guards.values()):
                await self.flavour.close(guard)
            self.database.open.set()
            if connection := self.calls.connection:
                await self.flavour.resolve(getattr(connection, "aclose", connection.close)())

    async def steps(self, steps):
        for index, step in enumerate(steps):
            assert step.keys() <= FIELDS, f"unknown field in {step}"
            if "repeat" in step:
                for _ in range(step["repeat"]):
                    await self.steps(step["steps"])
                    await self.until_changes_are_heard()
            elif "start" in step:
                self.started[step["start"]] = copies = self.start(step, 0)
                await asyncio.wait_for(self.flavour.until_waiting(copies), PATIENCE)
            else:
                await self.until_it_passes(step, f"step {index}, {step}")

    async def until_changes_are_heard(self):
        """They come on another connection, so word of one round's fills can void the next's hits."""
        # What a beat that is sent from now on vouches for.
        later = time.monotonic() + 1.5
        for guard in self.calls.guards.values():
            if (local := guard._client.latest.local) is not None:
                heard = local._tracking._coverage
                await until(
                    lambda guard=guard, heard=heard: (
                        guard.is_in_outage
                        or min((it.until for it in heard.copy().values()), default=0) >= later
                    )
                )

    async def until_it_passes(self, step, what):
        deadline = time.monotonic() + PATIENCE
        for attempt in itertools.count():
            results = await self.results(step, attempt, what)
            if "pick" in step:
                results = results[0].split(" ")[step["pick"] :][:1]
            if passes(step, results):
                break
            assert step.get("eventually") and time.monotonic() < deadline, f"{what}: got {results}"
            await asyncio.sleep(0.005)
        if "save" in step:
            self.saved[step["save"]] = "".join(results)

    def line(self, step, number):
        line = step["do"]
        for name, value in self.saved.items():
            line = line.replace(f"${name}", value)
        return words(line.replace("$n", str(number)))

    def start(self, step, attempt):
        lines = [self.line(step, attempt + copy) for copy in range(step.get("times", 1))]
        return [self.flavour.start(self.calls.call(step, verb, rest)) for verb, *rest in lines]

    async def results(self, step, attempt, what):
        match self.line(step, attempt):
            case "cancel", name:
                copies = self.started.pop(name)
                for copy in copies:
                    copy.cancel()
                await asyncio.wait(copies)
                return ["OK"]
            case "sleep", length:
                return await asyncio.sleep(int(length) / 1000, ["OK"])
            case ("kill" | "kill_second" | "restart" | "failover" as verb,):
                await asyncio.to_thread(getattr(self.servers, verb))
                return ["OK"]
            case "warm", *ids:
                await self.warm(step, ids, what)
                return ["OK"]
            case "join", name:
                copies = self.started.pop(name)
            case _:
                lines = [self.line(step, attempt + n) for n in range(step.get("times", 1))]
                if results := [result for line in lines for result in self.act(line)]:
                    return results
                copies = self.start(step, attempt)
        _, hanging = await asyncio.wait(copies, timeout=PATIENCE)
        assert not hanging, f"{what}: it hangs"
        return [result for copy in copies for result in copy.result()]

    async def warm(self, step, ids, what):
        read, deadline = {**step, "do": f"get_many {' '.join(ids)}"}, time.monotonic() + PATIENCE
        while True:
            before = self.servers.sent("guard.get")
            results = await self.results(read, 0, what)
            if self.servers.sent("guard.get") == before:
                return
            assert time.monotonic() < deadline, f"{what}: never kept, got {results}"
            await asyncio.sleep(0.005)

    def act(self, line):
        """On the database or the servers. Gives nothing for a verb of the client's."""
        database, servers = self.database, self.servers
        match line:
            case "put", id, value:
                database.rows[id] = value
            case "remove", id:
                del database.rows[id]
            case ["hold"]:
                database.open.clear()
            case ["resume"]:
                database.open.set()
            case "break", kind:
                database.broken = kind
            case ["mend"]:
                database.broken = None
            case "count", name:
                return [str(database.counts[name])]
            case "redis", *command:
                return [servers.call(*command)]
            case "replica", *command:
                return [servers.replicas[0].call(*command)]
            case "down_after", time:
                setting = (SERVICE, "down-after-milliseconds", time)
                return [servers.sentinels[0].call("SENTINEL", "SET", *setting)]
            case "each", *command:
                return servers.each(*command)
            case "info" | "sent" as verb, name:
                return [str(getattr(servers, verb)(name))]
            case "start_moving" | "finish_moving" as verb, key:
                getattr(servers, verb)(key)
            case ["time"]:
                seconds, microseconds = map(int, servers.primaries[0].call("TIME").split())
                return [str(seconds * 1000 + microseconds // 1000)]
            case _:
                return []
        return ["OK"]
