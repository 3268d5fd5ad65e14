"""Django's `cache_page`, with one request at a time computing a page that is missing.

Django's middleware still decides what is stored and for whom. A request that has waited only looks
in the cache again, so it never gets another's private page or error.
"""

from collections.abc import Callable
from functools import wraps
from hashlib import sha256
from typing import Any, TypeVar, cast

from asgiref.sync import iscoroutinefunction, sync_to_async
from django.http import HttpRequest
from django.middleware.cache import CacheMiddleware
from django.utils.cache import get_cache_key
from django.utils.translation import get_language

from .._client.blame import is_database_failure
from .._client.turn import Turn
from .._connection.threads import run
from ._backend import GuardCache

View = TypeVar("View", bound=Callable[..., Any])

# After a response that is not stored, waiting for another request would gain nothing.
_NOT_STORED_FOR = 10.0


class _Visit:
    def __init__(self, middleware: CacheMiddleware, request: HttpRequest) -> None:
        self._middleware, self._request = middleware, request
        self._turn: Turn | None = None

    def look(self) -> Any:
        """The cached page, or None if this request is to compute it."""
        middleware, request = self._middleware, self._request
        cache, page = middleware.cache, middleware.process_request(request)
        if not (isinstance(cache, GuardCache) and request.method in ("GET", "HEAD")):
            return page
        # The first page shows what it varies on, and then each variant has turns of its own.
        asked: set[str] = vars(request).setdefault("_guard_turns", set())
        while page is None and not self._turn and (key := self._turn_key()) not in asked:
            asked.add(key)
            self._turn = cache.take_turn(key)
            page = middleware.process_request(request)
        if page is not None:
            self._end(0)
        return page

    def _turn_key(self) -> str:
        request, prefix = self._request, self._middleware.key_prefix
        page = get_cache_key(request, prefix, "GET", self._middleware.cache)
        subject = repr((page, request.build_absolute_uri(), request.method, prefix, get_language()))
        return f"views.decorators.cache.turn.{sha256(subject.encode()).hexdigest()}"

    def finish(self, response: Any) -> Any:
        if callable(getattr(response, "render", None)):
            # Its queries may run as it is rendered, and only Django knows when it can be.
            response.add_post_render_callback(self._store)
            return response
        return self._store(response)

    def _store(self, response: Any) -> Any:
        self._middleware.process_response(self._request, response)
        if self._turn:
            is_stored = self._middleware.process_request(self._request) is not None
            # That look must not change what an outer cache_page does.
            vars(self._request)["_cache_update_cache"] = True
            self._end(0 if is_stored or response.status_code >= 500 else _NOT_STORED_FOR)
        return response

    def fail(self, error: BaseException) -> None:
        is_an_answer = isinstance(error, Exception) and not is_database_failure(error)
        self._end(_NOT_STORED_FOR if is_an_answer else None)

    def _end(self, no_turns_for: float | None) -> None:
        if self._turn:
            run(self._turn.end(no_turns_for))


def cache_page(
    timeout: float | None, *, cache: str | None = None, key_prefix: str | None = None
) -> Callable[[View], View]:
    """As django.views.decorators.cache.cache_page. With another backend, it is just that."""

    def decorate(view: View) -> View:
        middleware = CacheMiddleware(
            view, page_timeout=timeout, cache_alias=cache, key_prefix=key_prefix
        )

        def blocking(request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
            visit = _Visit(middleware, request)
            try:
                page = visit.look()
                return visit.finish(view(request, *args, **kwargs)) if page is None else page
            except BaseException as error:
                visit.fail(error)
                raise

        async def suspending(request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
            visit = _Visit(middleware, request)
            try:
                # Not in the thread that the request which it waits for may need.
                if (page := await sync_to_async(visit.look, thread_sensitive=False)()) is not None:
                    return page
                return await sync_to_async(visit.finish)(await view(request, *args, **kwargs))
            except BaseException as error:
                await sync_to_async(visit.fail)(error)
                raise

        return cast(View, wraps(view)(suspending if iscoroutinefunction(view) else blocking))

    return decorate
