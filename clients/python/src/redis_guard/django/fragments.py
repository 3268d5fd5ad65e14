"""Django's `{% cache %}` tag, with one request at a time rendering a fragment that is missing.

In the OPTIONS of TEMPLATES: "libraries": {"cache": "redis_guard.django.fragments"}
"""

from typing import Any

from django.conf import settings
from django.core.cache import InvalidCacheBackendError, caches
from django.core.cache.utils import make_template_fragment_key
from django.template import Context, Library, VariableDoesNotExist
from django.template.base import Parser, Token
from django.templatetags.cache import CacheNode, do_cache

from ..errors import RefusedError
from ..values import Status

register = Library()


class _GuardedNode(CacheNode):
    def render(self, context: Context) -> Any:
        try:
            time = self.expire_time_var.resolve(context)
            timeout = None if time is None else int(time)
            usual = "template_fragments" if "template_fragments" in settings.CACHES else "default"
            cache = caches[self.cache_name.resolve(context) if self.cache_name else usual]
        except (VariableDoesNotExist, InvalidCacheBackendError, ValueError, TypeError):
            # Django says what is wrong.
            return super().render(context)
        vary_on = [it.resolve(context) for it in self.vary_on]
        key, has_begun = make_template_fragment_key(self.fragment_name, vary_on), False

        def render() -> str:
            nonlocal has_begun
            has_begun = True
            return self.nodelist.render(context)

        try:
            return cache.get_or_set(key, render, timeout)
        except RefusedError as refusal:
            if has_begun or refusal.status != Status.BUSY:
                raise
        # A fragment that is only slow is no error.
        return render()


@register.tag("cache")
def _cache(parser: Parser, token: Token) -> CacheNode:
    it = do_cache(parser, token)
    return _GuardedNode(
        it.nodelist, it.expire_time_var, it.fragment_name, it.vary_on, it.cache_name
    )
