"""Refuses a module that is older than this client. HELLO tells, and needs no permission."""

from typing import Any

from ..errors import ModuleMissingError

# 0.2.0, as the server numbers it.
_OLDEST_MODULE = 200


def check_version(hello: Any) -> None:
    if isinstance(hello, Exception):
        raise hello
    for module in map(_fields, _fields(hello).get(b"modules", ())):
        if module[b"name"] == b"guard" and module[b"ver"] < _OLDEST_MODULE:
            has, needs = _spell(module[b"ver"]), _spell(_OLDEST_MODULE)
            problem = f"the server has redis-guard {has}, and this client needs {needs} or later"
            raise ModuleMissingError(f"{problem}: upgrade the module first")


def _fields(reply: Any) -> dict[bytes, Any]:
    return reply if isinstance(reply, dict) else dict(zip(reply[::2], reply[1::2], strict=True))


def _spell(version: int) -> str:
    return f"{version // 10_000}.{version // 100 % 100}.{version % 100}"
