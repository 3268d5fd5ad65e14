package redisguard;

import static java.time.Duration.ofMinutes;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static redisguard.Threads.eventually;
import static redisguard.Threads.inThread;
import static redisguard.Threads.join;

import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class LocalCacheTest extends OneServer {
  private GuardedCache<String> local(CacheOptions options) {
    return cache(client().localCache(100), options);
  }

  @Test
  void isOffUnlessConfigured() {
    var orders = cache(ORDERS);
    IntStream.range(0, 5).forEach(round -> read(orders, "1"));
    assertEquals(5, redis.calls("guard.get"));
  }

  @Test
  void valuesNullsAndAbsentsCostNoRoundTrip() {
    var orders = cache(client().localCache(100).absentTtl(ofMinutes(1)), FILTERED);
    rebuild(orders);
    orders.deleted("2");
    List<String> ids = List.of("1", "2", "9");
    ids.forEach(id -> warm(orders, id, redis));
    long before = redis.calls("guard.get");
    assertEquals("{1=HIT one, 2=NULL, 9=ABSENT}", orders.getMany(ids, db::loadMany).toString());
    assertEquals(before, redis.calls("guard.get"));
  }

  @Test
  void absentIsKeptOnlyBriefly() {
    var orders = local(FILTERED);
    rebuild(orders);
    warm(orders, "9", redis);
    db.rows.put("9", "new");
    redis.call("GUARD.BFADD orders 9");
    awaitRead(orders, "9", "HIT new");
  }

  @Test
  void changesFromElsewhereEvict() {
    var orders = local(ORDERS);
    for (String change : List.of("GUARD.INVALIDATE order:é", "DEL order:é", "FLUSHALL")) {
      warm(orders, "é", redis);
      db.rows.put("é", change);
      redis.call(change);
      awaitRead(orders, "é", "HIT " + change);
    }
  }

  @Test
  void ownWriteIsSeenAtOnce() {
    var orders = cache(client().localCache(100).absentTtl(ofMinutes(1)), FILTERED);
    rebuild(orders);
    warm(orders, "9", redis);
    db.rows.put("9", "new");
    orders.created("9");
    assertEquals("LOADED new", read(orders, "9"));
  }

  @Test
  void entryEndsWithTheReplysTimeLeft() {
    // Going stale changes nothing on the server, so no invalidation is sent.
    var orders = local(ORDERS);
    redis.call("GUARD.SETJITTER order:1 old 500ms 0 STALE FOREVER");
    read(orders, "1");
    eventually("it is stale", () -> !redis.call("GUARD.GET_RO order:1").startsWith("HIT old"));
    assertNotEquals("HIT old", read(orders, "1"));
  }

  @Test
  void changeMadeWhileDisconnectedIsSeenAndTrackingResumes() {
    var orders = local(ORDERS);
    warm(orders, "1", redis);
    redis.call("CLIENT KILL TYPE normal");
    redis.call("SET order:1 second");
    awaitRead(orders, "1", "HIT second");
    warm(orders, "1", redis);
    redis.call("SET order:1 third");
    awaitRead(orders, "1", "HIT third");
  }

  @Test
  void wokenWaitersReplyIsNotKept() {
    var orders = local(ORDERS);
    String token = takeLease("1", "1h");
    var waiter = inThread(() -> read(orders, "1"));
    redis.awaitBlocked(1);
    redis.call("GUARD.SETJITTER order:1 first TOKEN " + token);
    assertEquals("HIT first", join(waiter));
    redis.call("SET order:1 second");
    awaitRead(orders, "1", "HIT second");
  }

  @Test
  void replyOvertakenByItsInvalidationIsNotKept() {
    LocalCache local = new LocalCache(client().localCache(100));
    Answer hit = new Answer(Status.HIT, new byte[0], null, -1, false);
    LocalCache.Ticket overtaken = local.begin("a");
    local.invalidate("a");
    overtaken.keep(hit);
    local.begin("b").keep(hit);
    assertNull(local.get("a"));
    assertEquals(Status.HIT, local.get("b").status());
  }

  @Test
  void readersRacingWriterEndOnTheLastValue() {
    var orders = local(ORDERS);
    for (int round = 0; round < 200; round++) {
      redis.call("SET order:1 early");
      var reader = inThread(() -> read(orders, "1"));
      redis.call("SET order:1 " + round);
      join(reader);
      awaitRead(orders, "1", "HIT " + round);
    }
  }

  @Test
  void sizeIsBounded() {
    Guard guard = closing(client().localCache(50).connect());
    var orders = guard.cache(ORDERS, Codec.STRING);
    List<String> ids = IntStream.range(0, 500).mapToObj(id -> "k" + id).toList();
    orders.getMany(ids, db::loadMany);
    orders.getMany(ids, db::loadMany);
    assertEquals(50, guard.local.size());
  }
}
