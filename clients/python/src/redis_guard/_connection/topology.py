"""Which server has a key: the only one, the one that Sentinel names, or its slot's."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

from ..errors import ServerError, UnavailableError
from .node import Node, Wiring
from .target import Address, Target


class Topology:
    """One server."""

    has_sentinel = False

    def __init__(self, wiring: Wiring, target: Target) -> None:
        self._wiring = wiring
        self._target = target
        self.moves = 0
        """Rises whenever keys are found to have gone to another server."""
        self.primaries = [] if target.seeds or target.sentinels else [Node(wiring, target.dialer)]

    def node_for(self, key: Any) -> Node | None:
        return self.primaries[0] if self.primaries else None

    def can_share_command(self, key: str, other: str) -> bool:
        return True

    async def refresh(self, is_in_doubt: bool) -> None:
        """Finds out which servers are the primaries."""

    async def sentinel_view(self) -> bytes:
        """For GUARD.VERIFY: what Sentinel says of each server, as a line of `field=value` words."""
        return b""

    async def all_primaries(self) -> list[Node]:
        """As they are now, those without slots too."""
        return self.primaries

    async def close(self) -> None:
        for node in self.primaries:
            await node.close()


class Sentinel(Topology):
    has_sentinel = True

    def __init__(self, wiring: Wiring, target: Target) -> None:
        super().__init__(wiring, target)
        # A Sentinel that is down casts no doubt on the primary.
        quiet = replace(wiring, on_broken=lambda: None)
        self._sentinels = [Node(quiet, dialer) for dialer in target.sentinels]

    async def refresh(self, is_in_doubt: bool) -> None:
        # Asked at every beat: a demoted primary takes writes for seconds, and then loses them.
        service = self._target.service
        ask = ("SENTINEL", "GET-MASTER-ADDR-BY-NAME", service)
        found, self._sentinels = await _ask_any(self._sentinels, ask, f"the service {service!r}")
        address = (self._target.forced_host or found[0].decode(), int(found[1]))
        former = self.primaries
        if former and former[0].address == address:
            return
        self.primaries = [Node(self._wiring, self._target.dialer, address)]
        self.moves += 1
        for node in former:
            await node.close()

    async def sentinel_view(self) -> bytes:
        service = self._target.service
        primary, (node, *_) = await _ask_any(
            self._sentinels, ("SENTINEL", "MASTER", service), service
        )
        servers = [primary]
        for what in ("REPLICAS", "SENTINELS"):
            servers += await node.call(("SENTINEL", what, service), at_once=True)
        return b"\n".join(b" ".join(map(b"=".join, _pairs(server))) for server in servers)

    async def close(self) -> None:
        for node in self.primaries + self._sentinels:
            await node.close()


class Cluster(Topology):
    def __init__(self, wiring: Wiring, target: Target) -> None:
        super().__init__(wiring, target)
        self._nodes: dict[Address, Node] = {}
        self._slots: list[Node | None] = [None] * REDIS_CLUSTER_HASH_SLOTS
        self._replicas: list[Address] = []
        self._hosts: set[str] = set()

    def node_for(self, key: Any) -> Node | None:
        return self._slots[key_slot(key.encode() if isinstance(key, str) else key)]

    def can_share_command(self, key: str, other: str) -> bool:
        return key_slot(key.encode()) == key_slot(other.encode())

    def redirect(self, sender: Node, host: str, port: int, slot: int | None) -> Node:
        """The node that a MOVED names, with its slot, or that an ASK names."""
        node = self._node_at(self._address(sender, host, port))
        if slot is not None:
            self._slots[slot] = node
        self.moves += 1
        return node

    async def refresh(self, is_in_doubt: bool) -> None:
        if not is_in_doubt:
            return
        rows, (asked, *_) = await _ask_any(self._informants(), ("CLUSTER", "SLOTS"), "any slots")

        def address(node: list[Any]) -> Address:
            return self._address(asked, (node[0] or b"").decode(), node[1])

        self._hosts = {(row[2][0] or b"").decode() for row in rows}
        self._replicas = [address(node) for row in rows for node in row[3:]]
        ranges = sorted((row[0], row[1], address(row[2])) for row in rows)
        slots: list[Node | None] = [None] * REDIS_CLUSTER_HASH_SLOTS
        for first, last, owner in ranges:
            slots[first : last + 1] = [self._node_at(owner)] * (last + 1 - first)
        self._slots, former = slots, self._slots
        self.moves += slots != former
        owners = {owner for _, _, owner in ranges}
        if owners == {node.address for node in self.primaries}:
            return
        self.primaries = [self._node_at(owner) for owner in sorted(owners)]
        for gone in set(self._nodes) - owners:
            await self._nodes.pop(gone).close()

    async def all_primaries(self) -> list[Node]:
        text, (asked, *_) = await _ask_any(self._informants(), ("CLUSTER", "NODES"), "any nodes")
        listed = parse_primaries(text.decode() if isinstance(text, bytes) else text)
        uses_names = any(name and name in self._hosts for _, name, _ in listed)
        return [
            self._node_at(self._address(asked, name if uses_names and name else ip, port))
            for ip, name, port in listed
        ]

    async def close(self) -> None:
        for node in list(self._nodes.values()):
            await node.close()

    def _informants(self) -> list[Node]:
        others = [self._node_at(it) for it in self._replicas + self._target.seeds]
        return sorted(dict.fromkeys(self.primaries + others), key=lambda node: bool(node.fault))

    def _address(self, sender: Node, host: str, port: int) -> Address:
        # A node that does not know its own address gives none.
        address = (host or (sender.address[0] if sender.address else ""), port)
        return self._target.remap(address) if self._target.remap else address

    def _node_at(self, address: Address) -> Node:
        known = self._nodes.get(address)
        return known or self._nodes.setdefault(
            address, Node(self._wiring, self._target.dialer, address)
        )


def parse_own_slots(listing: bytes | str) -> str:
    """The id and the slots of the node that gave this reply to CLUSTER NODES."""
    lines = (listing.decode() if isinstance(listing, bytes) else listing).splitlines()
    fields = next((line for line in lines if " myself," in line), "").split()
    return " ".join(fields[:1] + fields[8:])


def parse_primaries(nodes: str) -> list[tuple[str, str, int]]:
    """The IP address, host name and port of each primary in CLUSTER NODES that can hold a key."""
    primaries = []
    for line in nodes.removeprefix("txt:").splitlines():
        fields = line.split(" ")
        flags = set(fields[2].split(","))
        # One that has been failed over stays listed as a primary until it is back.
        is_gone = flags & {"fail", "noaddr"} and len(fields) <= 8
        if "master" in flags and not is_gone:
            endpoint, name, *_ = (*fields[1].split(","), "")
            ip, _colon, port = endpoint.partition("@")[0].rpartition(":")
            primaries.append((ip, name, int(port)))
    return primaries


def _pairs(reply: list[bytes] | dict[bytes, bytes]) -> Iterable[tuple[bytes, bytes]]:
    return reply.items() if isinstance(reply, dict) else zip(reply[::2], reply[1::2], strict=True)


async def _ask_any(nodes: list[Node], ask: tuple[str, ...], what: str) -> tuple[Any, list[Node]]:
    """The first answer, and the nodes with the one that gave it in front."""
    error: ServerError = UnavailableError(f"Redis is unavailable: no server knows {what}")
    for index, node in enumerate(nodes):
        try:
            if reply := await node.call(ask, at_once=True):
                return reply, nodes[index:] + nodes[:index]
        except ServerError as failure:
            error = failure
    raise error


def topology_of(wiring: Wiring, target: Target) -> Topology:
    kind = Cluster if target.seeds else Sentinel if target.sentinels else Topology
    return kind(wiring, target)
