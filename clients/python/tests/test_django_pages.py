"""Pages, fragments and DRF's throttles: computed once, and alive in an outage."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.core.cache import cache
from django.core.cache.utils import make_template_fragment_key
from django.http import Http404, HttpResponse
from django.template import TemplateSyntaxError, engines
from django.template.response import TemplateResponse
from django.test import AsyncClient, Client, override_settings
from django.urls import path
from django.utils.decorators import method_decorator
from django.utils.safestring import mark_safe
from django.views.decorators import cache as djangos
from django.views.decorators.vary import vary_on_headers
from django_site import backends
from servers import PATIENCE, Servers, eventually

from redis_guard.django import cache_page

# isort: split
from rest_framework.response import Response
from rest_framework.throttling import AnonRateThrottle
from rest_framework.views import APIView

CROWD = 20


class Work:
    """What a view computes. The first call waits until `go` says so."""

    def __init__(self):
        self.calls, self.go = [], lambda: True

    def __call__(self, result="page"):
        self.calls.append(result)
        if len(self.calls) == 1:
            eventually(self.go)
        return result


work = Work()


def template(text):
    return engines["django"].from_string(text)


FRAGMENT = template("{% load cache %}{% cache 60 side 7 %}{{ work }}{% endcache %}")


def private(request):
    user = work(request.headers["User"])
    if user == "0":
        raise Http404
    return HttpResponse(user, headers={"Cache-Control": "private"})


async def suspending(request):
    return HttpResponse(await asyncio.to_thread(work))


class Listing(APIView):
    @method_decorator(cache_page(60))
    def get(self, request):
        return Response(work())


class Throttled(APIView):
    throttle_classes = (AnonRateThrottle,)

    def get(self, request):
        return Response(work())


def lazy(context):
    return cache_page(60)(lambda it: TemplateResponse(it, template("{{ work }}"), context))


by_user = vary_on_headers("User")(lambda request: HttpResponse(work(request.headers["User"])))
urlpatterns = [
    path("plain", cache_page(60)(lambda _: HttpResponse(work()))),
    path("djangos", djangos.cache_page(60)(lambda _: HttpResponse(work()))),
    path("lazy", lazy({"work": work})),
    path("broken", lazy({"work": lambda: 1 / 0})),
    path("async", cache_page(60)(suspending)),
    path("rest", Listing.as_view()),
    path("fragment", lambda _: HttpResponse(FRAGMENT.render({"work": work}))),
    path("private", cache_page(60)(private)),
    path("varies", cache_page(60)(by_user)),
    path("throttled", Throttled.as_view()),
]


@pytest.fixture(autouse=True)
def configured(server):
    work.__init__()
    with backends(server), override_settings(ROOT_URLCONF=__name__):
        yield


def get(route, user=0):
    return Client(raise_request_exception=False).get(f"/{route}", headers={"User": str(user)})


def crowd(route, user=lambda n: 0):
    with ThreadPoolExecutor(CROWD) as threads:
        return list(threads.map(lambda n: get(route, user(n)), range(CROWD)))


def once_all_wait(server):
    work.go = lambda: server.info("blocked_clients") == CROWD - 1


@pytest.mark.parametrize("route", ["plain", "lazy", "async", "rest"])
def test_a_cold_page_is_computed_once(server, route):
    once_all_wait(server)
    assert {it.content.strip(b'"') for it in crowd(route)} == {b"page"}
    assert len(work.calls) == 1 and get(route)["Cache-Control"] == "max-age=60"


def test_so_it_is_under_asgi(server):
    async def both():
        return await asyncio.gather(*(AsyncClient().get("/async") for _ in range(2)))

    work.go = lambda: server.info("blocked_clients")
    assert [it.content for it in asyncio.run(both())] == [b"page"] * 2 and len(work.calls) == 1


def test_a_cold_fragment_is_rendered_once_under_djangos_key():
    flights = cache.guard._client.session().flights
    work.go = lambda: any(len(it._followers) == CROWD - 1 for it in flights.copy().values())
    assert {it.content for it in crowd("fragment")} == {b"page"} and len(work.calls) == 1
    assert cache.delete(make_template_fragment_key("side", [7]))
    with pytest.raises(TemplateSyntaxError, match="non-integer timeout"):
        template("{% load cache %}{% cache 'x' side %}{% endcache %}").render()


def test_a_fragment_is_not_escaped_again_under_a_serializer_of_text(server):
    fragment = template("{% load cache %}{% cache 60 bold %}<b>{{ text }}</b>{% endcache %}")
    with backends(server, serializer=json):
        assert [fragment.render({"text": it}) for it in "<x"] == ["<b>&lt;</b>"] * 2
        # As Django's own tag stores it.
        cache.set(make_template_fragment_key("bold"), mark_safe("<i>"))
        assert fragment.render() == "<i>"


def test_each_variant_of_a_page_is_computed_once(server):
    once_all_wait(server)
    assert [int(it.content) for it in crowd("varies", lambda n: n % 2)] == [0, 1] * (CROWD // 2)
    assert sorted(work.calls) == ["0", "1"]


def test_nobody_gets_anothers_private_page_or_error(server):
    once_all_wait(server)
    missing, *others = crowd("private", lambda n: n)
    assert (missing.status_code, [int(it.content) for it in others]) == (404, [*range(1, CROWD)])


def test_a_page_that_fails_to_render_holds_up_no_later_request(server):
    with backends(server, get_or_set={"lease": 3600, "max_wait": PATIENCE}):
        assert get("broken").status_code == 500
        assert server.call("DBSIZE") == "0"


@pytest.mark.parametrize("route", ["plain", "fragment"])
def test_a_page_that_is_only_slow_is_no_error(server, route):
    second_is_over = threading.Event()
    work.go = second_is_over.is_set
    with backends(server, get_or_set={"max_wait": 0.01}), ThreadPoolExecutor(1) as thread:
        first = thread.submit(get, route)
        eventually(lambda: work.calls)
        # As from another process.
        cache.guard._client.session().flights.clear()
        assert get(route).content == b"page"
        second_is_over.set()
        assert first.result().content == b"page"


def test_they_work_with_another_backend():
    memory = {"default": {"BACKEND": "django.core.cache.backends.locmem.LocMemCache"}}
    with override_settings(CACHES=memory):
        assert {get(route).content for route in ("plain", "fragment") * 2} == {b"page"}
    assert len(work.calls) == 2


@pytest.mark.parametrize("outage", ["down", "refusing writes"])
def test_pages_fragments_and_throttles_survive_an_outage(outage):
    with Servers("single") as servers, backends(servers):
        assert [get("throttled").status_code for _ in range(3)] == [200, 200, 429]
        cache.clear()
        if outage == "down":
            servers.kill()
        else:
            servers.call("CONFIG", "SET", "min-replicas-to-write", 9)
        for route in ("plain", "djangos", "lazy", "async", "rest", "fragment", "throttled"):
            assert get(route).content.strip(b'"') == b"page", route
        assert cache.guard.pending_writes == 0
