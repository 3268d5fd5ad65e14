"""The service of `make bench-barriers`: Django, with a cache if REDIS_URL is set."""

import os
from urllib.parse import urlsplit

import django
import pymysql
import redis
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.db import models
from django.http import HttpRequest, HttpResponse
from django.urls import path

import redis_guard

pymysql.install_as_MySQLdb()
url = urlsplit(os.environ["DATABASE_URL"])
database = {
    "ENGINE": f"django.db.backends.{'postgresql' if url.scheme == 'postgres' else 'mysql'}",
    "HOST": url.hostname,
    "PORT": url.port,
    "USER": url.username,
    "PASSWORD": url.password or "",
    "NAME": url.path[1:],
    # By default Django connects anew for each request.
    "CONN_MAX_AGE": None if os.environ.get("KEEP_CONNECTIONS") else 0,
}
settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], DATABASES={"default": database})
django.setup()


class Order(models.Model):
    id = models.BigIntegerField(primary_key=True)
    version = models.IntegerField()

    class Meta:
        app_label = "shop"
        db_table = "orders"


def load(id: int) -> int | None:
    order = Order.objects.filter(id=id).first()
    return order.version if order else None


orders = None
if redis_url := os.environ.get("REDIS_URL"):
    orders = redis_guard.Guard(redis.Redis.from_url(redis_url)).cache("order:", filter="orders")


def show(_: HttpRequest, id: int) -> HttpResponse:
    version = orders.get(id, load) if orders else load(id)
    return HttpResponse(str(version), status=404 if version is None else 200)


urlpatterns = [path("<int:id>", show)]
application = get_wsgi_application()
