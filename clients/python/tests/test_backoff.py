"""Which of a loader's errors start a back-off, with the frameworks' and drivers' own."""

import sqlite3
from urllib.error import HTTPError

import pytest
import redis
from django import db
from django.core.exceptions import ObjectDoesNotExist, PermissionDenied
from django.http import Http404

from redis_guard import Status

fastapi = pytest.importorskip("fastapi")
httpx = pytest.importorskip("httpx")
rest = pytest.importorskip("rest_framework.exceptions")
alchemy = pytest.importorskip("sqlalchemy.exc")


def caused(error, cause):
    error.__cause__ = cause
    return error


OWN = [
    Http404(),
    ObjectDoesNotExist(),
    PermissionDenied(),
    rest.NotFound("gone"),
    alchemy.NoResultFound(),
    fastapi.HTTPException(404),
    caused(fastapi.HTTPException(404), alchemy.NoResultFound()),
    caused(Http404(), FileNotFoundError()),
    HTTPError("url", 404, "Not Found", {}, None),
    KeyError(),
]
FAILURES = [
    ConnectionRefusedError(),
    TimeoutError(),
    sqlite3.OperationalError(),
    db.OperationalError(),
    db.InterfaceError(),
    alchemy.TimeoutError(),
    alchemy.OperationalError("SELECT", {}, Exception()),
    redis.ConnectionError(),
    httpx.ReadTimeout("late"),
    caused(fastapi.HTTPException(500), db.OperationalError()),
    ExceptionGroup("tasks", [KeyError(), TimeoutError()]),
]


def next_read_after(error, cache):
    def fail(_):
        raise error

    with pytest.raises(type(error)):
        cache.get(1, fail)
    return cache.read(1, str).status, cache.counts.failed_loads


@pytest.mark.parametrize("error", OWN + FAILURES, ids=lambda it: type(it).__name__)
def test_only_a_failure_of_the_database_starts_a_backoff(guard, error):
    expected = (Status.FAILED, 1) if error in FAILURES else (Status.LOADED, 0)
    assert next_read_after(error, guard.cache("order:", backoff=300)) == expected


def test_own_errors_replaces_the_rule(guard):
    for error, status in [(TimeoutError(), Status.LOADED), (KeyError(), Status.FAILED)]:
        cache = guard.cache(f"{status}:", backoff=300, own_errors=TimeoutError)
        assert next_read_after(error, cache)[0] == status
