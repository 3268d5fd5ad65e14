"""Sorts failures into outages, which reads ride out, and mistakes, which they report."""

from redis import exceptions

from ..errors import ModuleMissingError, RejectedError, ServerError, UnavailableError
from .runtime import Command

WRITES_REFUSED = {"READONLY", "NOREPLICAS", "MISCONF"}
_NOT_SERVING = {"LOADING", "CLUSTERDOWN", "MASTERDOWN", "BUSY", "TRYAGAIN", "UNBLOCKED"}

# redis-py may cut these codes from the message. A subclass stands before its base.
_CODES = (
    (exceptions.MovedError, "MOVED"),
    (exceptions.AskError, "ASK"),
    (exceptions.TryAgainError, "TRYAGAIN"),
    (exceptions.MasterDownError, "MASTERDOWN"),
    (exceptions.ClusterDownError, "CLUSTERDOWN"),
    (exceptions.ReadOnlyError, "READONLY"),
    (exceptions.OutOfMemoryError, "OOM"),
    (exceptions.NoPermissionError, "NOPERM"),
    (exceptions.BusyLoadingError, "LOADING"),
    (exceptions.AuthenticationError, "NOAUTH"),
)


def code_of(reply: object) -> str | None:
    """The first word of an error reply."""
    code = next((code for kind, code in _CODES if isinstance(reply, kind)), None)
    if code is None and isinstance(reply, exceptions.ResponseError):
        word = str(reply).partition(" ")[0]
        return word if word.isalpha() and word.isupper() else "ERR"
    return code


def failure(command: Command, cause: Exception) -> ServerError:
    text = str(cause) or "no reply in time"
    action = " ".join([str(command[0]), *map(repr, command[1:2])])
    code = code_of(cause)
    error: ServerError
    is_full = text.startswith("max number of clients")
    if isinstance(cause, ModuleMissingError):
        error = ModuleMissingError(text)
    elif code is None or code in _NOT_SERVING | WRITES_REFUSED or is_full:
        error = UnavailableError(f"{action}: Redis is unavailable: {text}", code)
    elif text.startswith("unknown command 'GUARD."):
        need = f"{command[0]!s} needs the guard module (libredis_guard.so)"
        error = ModuleMissingError(need, code)
    elif code == "MOVED":
        error = RejectedError("this server is part of a cluster: connect with RedisCluster", code)
    else:
        error = RejectedError(f"{action}: {text}", code)
    error.__cause__ = cause
    return error


def worst(results: list[object]) -> ServerError | None:
    """An outage comes before any other failure, since it is what gets a write retried."""
    errors = [it for it in results if isinstance(it, ServerError)]
    return min(errors, key=lambda it: not isinstance(it, UnavailableError), default=None)
