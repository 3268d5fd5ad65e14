"""A Guard in memory, beyond the shared scenarios."""

from support import never

from redis_guard import TEXT, Guard, Row


def test_an_id_a_value_or_a_tag_cannot_pass_for_a_keyword():
    words = ["TOKEN", "FRESH", "MAXSTALE", "TAGS", "5ms", "FILTER", ""]
    with Guard.in_memory(local_cache=10) as guard:
        orders = guard.cache("o*", TEXT, filter="SOFT")
        orders.rebuild_filter(lambda: words, capacity=10)
        for word in words:
            orders.created(word)
            assert orders.get(word, lambda it: Row(it, tags=[it]), caller=word) == word
            assert orders.get(word, never) == word
            guard.invalidate_tag(word)
            assert orders.get(word, lambda _: "new") == "new"
        orders.clear()
        assert orders.get_many(
            [*words, "unknown"], lambda ids: dict.fromkeys(ids, "x")
        ) == dict.fromkeys(words, "x")


def test_two_share_nothing_and_a_lock_has_redis_pys_calls():
    with Guard.in_memory() as one, Guard.in_memory() as other:
        lock = one.lock("lock", 60)
        assert lock.acquire(token="ours") and lock.extend(60) and lock.locked()
        assert not one.lock("lock").acquire(blocking=False)
        assert not other.lock("lock").locked()
        lock.release()
        assert not lock.locked()
