import asyncio
import json
import os
import re
from contextlib import nullcontext
from pathlib import Path

import pytest
from scenarios.flavours import Asyncio, Blocking
from scenarios.steps import Run
from servers import ROOT, Servers

SUITE = Path(os.environ.get("GUARD_SCENARIOS") or ROOT / "tests/scenarios")


def needs_own_servers(scenario):
    verbs = {step.get("do", "").partition(" ")[0] for step in scenario["steps"]}
    return not verbs.isdisjoint({"kill", "kill_second", "failover", "replica", "start_moving"})


def needs_one_process(scenario):
    text = json.dumps(scenario)
    needs_server = re.search(r'"do": "(redis|each|info|sent|time|warm)\b', text)
    is_plain = not (
        needs_server or needs_own_servers(scenario) or {"policy", "needs"} & {*scenario}
    )
    return is_plain and "single" in scenario["on"] and len(re.findall(r'"open \w+"', text)) == 1


def pytest_generate_tests(metafunc):
    scenarios = [it for file in sorted(SUITE.glob("*.json")) for it in json.loads(file.read_text())]
    assert scenarios
    cases = [
        pytest.param(flavour, topology, it, id=f"{flavour.__name__}-{topology}-{it['name']}")
        for topology in ("cluster", "sentinel", "single", "memory")
        for flavour in (Asyncio, Blocking)
        if flavour is Asyncio
        or topology in ("single", "memory")
        or metafunc.config.getoption("--all")
        for it in scenarios
        if topology in it["on"] or (topology == "memory" and needs_one_process(it))
    ]
    metafunc.parametrize("flavour,topology,scenario", cases)


def test_scenario(flavour, topology, scenario, shared_servers):
    needs = set(scenario.get("needs", []))
    assert needs <= {"local_cache", "local_filter", "cancel"}
    if lacking := needs & flavour.lacks:
        pytest.skip(f"this client has no {min(lacking)}")
    if topology == "memory":
        return asyncio.run(Run(scenario, None, flavour()).main())
    is_own = needs_own_servers(scenario)
    with Servers(topology) if is_own else nullcontext(shared_servers(topology)) as servers:
        asyncio.run(Run(scenario, servers, flavour()).main())
