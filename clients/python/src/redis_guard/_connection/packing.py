"""Commands as bytes. redis-py's packer, made for every kind of argument, was a fifth of a hit."""

from collections.abc import Sequence

from ..errors import ConfigError
from .runtime import Command


def pack(commands: Sequence[Command]) -> list[bytes]:
    parts = []
    for command in commands:
        parts.append(b"*%d\r\n" % len(command))
        for word in command:
            data = word.encode() if isinstance(word, str) else _not_text(word)
            parts.append(b"$%d\r\n%b\r\n" % (len(data), data))
    return [b"".join(parts)]


def _not_text(word: object) -> bytes:
    if isinstance(word, bytes):
        return word
    if isinstance(word, int):
        return b"%d" % word
    raise ConfigError(f"an argument must be str, bytes or int, not {type(word).__name__}")
