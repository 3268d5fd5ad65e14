"""Locks and rate limits."""

from itertools import count

from .call import Call, millis


class Limits:
    def __init__(self) -> None:
        self._locks: dict[bytes, tuple[bytes | None, int]] = {}
        """Each one's token, and its end."""
        self._fences = count(1)
        self._uses: dict[bytes, list[tuple[int, int]]] = {}
        """Each one's end, and its cost."""

    def holder(self, call: Call) -> bytes | None:
        return self._locks[call.key][0] if self.time_left(call) else None

    def time_left(self, call: Call) -> int:
        return max(self._locks.get(call.key, (None, 0))[1] - call.now, 0)

    def lock(self, call: Call) -> list[object] | None:
        token, length = call.word(b"TOKEN"), call.times[0]
        if self.holder(call) not in (None, token):
            return None
        self._locks[call.key] = (token, call.now + length)
        return [token, next(self._fences), length, 0]

    def set_if_free(self, call: Call) -> bytes | None:
        if self.time_left(call):
            return None
        self._locks[call.key] = (call.words[1], call.now + call.number(b"PX"))
        return b"OK"

    def verify(self, call: Call) -> list[int]:
        if self.holder(call) != call.words[1]:
            return [0, 0]
        if length := call.number(b"RENEW"):
            self._locks[call.key] = (call.words[1], call.now + length)
        return [self.time_left(call), 0]

    def unlock(self, call: Call) -> int:
        return int(self.holder(call) == call.words[1] and bool(self._locks.pop(call.key)))

    def throttle(self, call: Call) -> list[int]:
        window, cost = millis(call.words[2]), call.number(b"COST", 1)
        uses = self._uses[call.key] = [
            it for it in self._uses.get(call.key, []) if it[0] > call.now
        ]
        left = freed = int(call.words[1]) - sum(spent for _, spent in uses)
        if cost <= left:
            uses.append((call.now + window, cost))
            return [1, left - cost, 0]
        for end, spent in uses:
            if cost <= (freed := freed + spent):
                return [0, max(left, 0), end - call.now]
        return [0, max(left, 0), window]
