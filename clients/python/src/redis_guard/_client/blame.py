"""Tells a failure of the database from a loader's own answers, such as "not found"."""

# By name, since few applications have all these libraries. The first three are in every driver
# that follows PEP 249, and in the ORMs above them.
_FAILURES = {
    *("DatabaseError", "InterfaceError", "OperationalError", "builtins.OSError"),
    *("django.Error", "psycopg2.Error", "mysql.Error", "sqlalchemy.SQLAlchemyError"),
    *("asyncpg.PostgresError", "pymongo.PyMongoError", "redis.RedisError"),
    *("cassandra.DriverException", "cassandra.NoHostAvailable", "botocore.BotoCoreError"),
    *("httpx.TransportError", "aiohttp.ClientConnectionError", "urllib3.HTTPError"),
    "elastic_transport.TransportError",
}
# Their subclasses that say what the database holds.
_ANSWERS = {
    *("builtins.FileNotFoundError", "DoesNotExist"),
    *("sqlalchemy.NoResultFound", "sqlalchemy.MultipleResultsFound"),
    *("sqlalchemy.ObjectDeletedError", "asyncpg.NoDataFoundError", "NoDataFound"),
}
_MOST_CAUSES = 20


def is_database_failure(error: BaseException) -> bool:
    errors = [error]
    # The list grows as it is read.
    for _, each in zip(range(_MOST_CAUSES), errors, strict=False):
        names = {
            name
            for kind in type(each).__mro__
            for name in (kind.__name__, f"{kind.__module__.partition('.')[0]}.{kind.__name__}")
        }
        if names & _FAILURES and not (names & _ANSWERS or _is_http_not_found(each)):
            return True
        errors += each.exceptions if isinstance(each, BaseExceptionGroup) else ()
        errors += [each.__cause__] if each.__cause__ else ()
    return False


def _is_http_not_found(error: BaseException) -> bool:
    """urllib and requests raise it as an OSError."""
    response = getattr(error, "response", None)
    return getattr(response, "status_code", getattr(error, "code", None)) in (404, 410)
