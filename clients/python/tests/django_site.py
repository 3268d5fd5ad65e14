"""Django's settings, which a process has only one of."""

import atexit
import shutil
import tempfile

import django
from django.conf import settings
from django.test import override_settings
from servers import PATIENCE

OURS, THEIRS = "redis_guard.django.GuardCache", "django.core.cache.backends.redis.RedisCache"
PATIENT = {"guard": {"timeout": PATIENCE}, "get_or_set": {"max_wait": PATIENCE, "backoff": 300}}

folder = tempfile.mkdtemp(prefix="redis-guard-")
atexit.register(shutil.rmtree, folder, ignore_errors=True)

settings.configure(
    SECRET_KEY="test",
    ALLOWED_HOSTS=["testserver"],
    USE_TZ=True,
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": f"{folder}/db"}},
    SESSION_ENGINE="django.contrib.sessions.backends.cache",
    MIDDLEWARE=[
        "django.contrib.sessions.middleware.SessionMiddleware",
        "redis_guard.django.RefusalMiddleware",
    ],
    TEMPLATES=[
        {
            "BACKEND": "django.template.backends.django.DjangoTemplates",
            "OPTIONS": {"libraries": {"cache": "redis_guard.django.fragments"}},
        }
    ],
    REST_FRAMEWORK={
        "UNAUTHENTICATED_USER": None,
        "DEFAULT_AUTHENTICATION_CLASSES": [],
        "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
        "DEFAULT_THROTTLE_RATES": {"anon": "2/hour"},
    },
)
django.setup()


def backends(server, **options):
    ours = {"BACKEND": OURS, "LOCATION": server.url, "OPTIONS": PATIENT | options}
    theirs = {"BACKEND": THEIRS, "LOCATION": server.url}
    return override_settings(
        CACHES={"default": ours, "theirs": theirs, "other": ours | {"KEY_PREFIX": "other"}}
    )
