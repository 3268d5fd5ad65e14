"""A Django cache backend, a `cache_page` that computes a page once, and a middleware."""

from ._backend import GuardCache
from ._pages import cache_page
from ._refusals import RefusalMiddleware

__all__ = ["GuardCache", "RefusalMiddleware", "cache_page"]
