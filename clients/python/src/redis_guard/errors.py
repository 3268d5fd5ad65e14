"""What a call can raise. A loader's own exception reaches the caller as it is."""

import redis.exceptions


class GuardError(Exception):
    """The base of this package's errors."""


class RefusedError(GuardError):
    """The read was turned away. The row may well exist: answer 503 or 429, never 404."""

    def __init__(self, status: str, retry_after: float) -> None:
        super().__init__(status, retry_after)
        self.status = status
        self.retry_after = retry_after
        """In seconds."""

    def __str__(self) -> str:
        return f"the read was refused as {self.status}; retry after {self.retry_after:g} s"


class ServerError(GuardError):
    """A command failed."""

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        """The first word of the server's reply, if there was one."""


class UnavailableError(ServerError, redis.exceptions.ConnectionError):
    """Redis is down, silent or refusing writes. The command may or may not have run."""


class RejectedError(ServerError, redis.exceptions.ResponseError):
    """Redis turned the command or the credentials down. A retry will not help."""


class ModuleMissingError(RejectedError):
    """The server has not loaded the guard module, or has one that is older than this client."""


class LossyValueError(GuardError, TypeError, ValueError):
    """A row would not come back from the cache as it went in, so it was not stored."""

    def __init__(self, message: str, path: str = "row") -> None:
        super().__init__(message)
        self.path = path
        """The field, such as `row.lines[2].price`."""


class ConfigError(GuardError, ValueError):
    """A bad setting or argument."""
