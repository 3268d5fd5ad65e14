"""The backend, and a guard's own caches, inside Django's transactions."""

import unittest
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from django.contrib.sessions.backends.cache import SessionStore
from django.core.cache import cache
from django.db import connection, models, transaction
from django.test import TestCase
from django_site import backends
from servers import eventually
from support import never


class Item(models.Model):
    name = models.TextField()

    class Meta:
        app_label = "shop"


@pytest.fixture(autouse=True)
def configured(server):
    with connection.schema_editor() as editor:
        editor.create_model(Item)
    Item.objects.create(id=1, name="old")
    with backends(server):
        # From its first use on, the connection is watched.
        cache.delete("item")
        yield
    with connection.schema_editor() as editor:
        editor.delete_model(Item)


def name(id=1):
    return Item.objects.filter(id=id).values_list("name", flat=True).first()


def read():
    return cache.get_or_set("item", name)


def rename():
    Item.objects.update(name="new")


def elsewhere(call):
    with ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(call).result()
        finally:
            thread.submit(lambda: connection.close())


@contextmanager
def rolled_back():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


@contextmanager
def by_hand():
    transaction.set_autocommit(False)
    yield
    transaction.commit()
    transaction.set_autocommit(True)


REMOVALS = {
    "delete": lambda: cache.delete("item"),
    "delete_many": lambda: cache.delete_many(["item"]),
    "delete_pattern": lambda: cache.delete_pattern("it*"),
    "clear": lambda: cache.clear(),
}


@pytest.mark.parametrize("inside", [transaction.atomic, by_hand])
@pytest.mark.parametrize("removal", REMOVALS)
def test_an_old_row_that_another_stores_before_the_commit_goes_after_it(removal, inside):
    with inside():
        REMOVALS[removal]()
        rename()
        assert (elsewhere(read), read(), elsewhere(read)) == ("old", "new", "old")
    assert read() == "new"


def test_a_guards_own_caches_are_covered_and_a_deletion_that_is_undone_hides_no_row(guard):
    items = guard.cache("item:")
    with transaction.atomic():
        with rolled_back():
            Item.objects.all().delete()
            items.deleted(1)
            assert items.get(1, name) is None
        rename()
        assert elsewhere(lambda: items.get(1, name)) == "old"
    assert items.get(1, name) == "new"


def test_a_row_that_is_rolled_back_is_never_stored():
    with rolled_back():
        rename()
        assert (read(), cache.get("item")) == ("new", None)
    with rolled_back():
        assert cache.get_or_set("item", lambda: rename() or name()) == "new"
    assert read() == "old"


def test_nor_is_it_given_to_a_caller_who_shares_the_load():
    flights = cache.guard._client.session().flights
    with rolled_back(), ThreadPoolExecutor(1) as thread:
        rename()
        other = []

        def compute():
            other.append(thread.submit(elsewhere, read))
            eventually(lambda: flights[":1:item", False]._followers)
            return name()

        assert (cache.get_or_set("item", compute), other[0].result()) == ("new", "old")


def test_a_transaction_that_only_reads_fills_the_cache():
    with transaction.atomic():
        rename()
    with transaction.atomic():
        assert read() == cache.get_or_set("item", never) == "new"


def test_a_rollback_removes_the_rows_that_were_set_and_leaves_what_is_no_copy():
    session = SessionStore()
    with rolled_back():
        cache.set("earlier", name())
        rename()
        cache.set_many({"item": name(), "attempts": 3, "throttle_anon_1": [1.5]})
        session["user"] = 7
        session.save(), session.save()
    left = cache.get_many(["earlier", "item", "attempts", "throttle_anon_1"])
    assert left == {"earlier": "old", "attempts": 3, "throttle_anon_1": [1.5]}
    assert SessionStore(session.session_key)["user"] == 7


def test_a_rollback_to_a_savepoint_removes_only_what_was_set_since():
    with transaction.atomic():
        rename()
        cache.set("outer", name())
        with rolled_back():
            cache.set("inner", name())
    assert cache.get_many(["outer", "inner"]) == {"outer": "new"}


@pytest.mark.parametrize("removal", REMOVALS)
def test_the_commit_leaves_what_was_set_after_the_removal(removal):
    with transaction.atomic():
        REMOVALS[removal]()
        cache.set("item", "later")
    assert cache.get("item") == "later"


def test_the_commit_frees_no_lock_that_another_has_added_since():
    with transaction.atomic():
        assert cache.add("mutex", "ours") and cache.delete("mutex")
        assert elsewhere(lambda: cache.add("mutex", "theirs"))
    assert cache.get("mutex") == "theirs"


def test_a_removal_that_fails_after_the_commit_is_kept_and_not_raised(server):
    with transaction.atomic():
        rename()
        cache.delete("item")
        assert elsewhere(read) == "old"
        server.call("CONFIG", "SET", "min-replicas-to-write", 9)
    assert (read(), cache.guard.pending_writes) == ("new", 1)


def test_code_under_djangos_testcase_still_caches():
    class Case(TestCase):
        def runTest(self):
            with transaction.atomic():
                rename()
                cache.delete("item")
            assert read() == cache.get_or_set("item", never) == "new"

    unittest.TestSuite([Case()]).run(result := unittest.TestResult())
    assert (result.testsRun, result.errors, result.failures) == (1, [], [])
