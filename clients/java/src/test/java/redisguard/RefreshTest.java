package redisguard;

import static java.time.Duration.ofMillis;
import static java.time.Duration.ofMinutes;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static redisguard.Threads.eventually;

import java.io.IOException;
import java.time.Duration;
import java.util.List;
import org.junit.jupiter.api.Test;

class RefreshTest extends OneServer {
  private void storeStale(String id) {
    redis.call("GUARD.SETJITTER order:" + id + " old 1ms 0 STALE FOREVER");
    eventually("it is stale", () -> redis.call("GUARD.GET_RO order:" + id).startsWith("STALE"));
  }

  @Test
  void staleValueReturnsWhileItsRefreshRuns() {
    var orders = cache(ORDERS.ttl(ofMillis(1), Duration.ZERO).staleForever());
    orders.get("1", id -> "old");
    db.hold();
    awaitRead(orders, "1", "STALE old");
    db.awaitQueries(1);
    assertEquals("STALE old", read(orders, "1"));
    db.resume();
    awaitRead(orders, "1", "STALE one");
  }

  @Test
  void earlyRefreshReplacesValueThatIsStillFresh() {
    redis.call("GUARD.SETJITTER order:1 old 1h 0 EARLY 2h");
    var orders = cache(ORDERS);
    assertEquals("HIT old", read(orders, "1"));
    awaitRead(orders, "1", "HIT one");
  }

  @Test
  void freshReaderLoadsInsteadOfTakingStale() {
    storeStale("1");
    assertEquals("LOADED one", cache(ORDERS).get("1", ReadOptions.FRESH, db::load).toString());
  }

  @Test
  void softInvalidationServesTheOldValueMeanwhile() {
    var orders = cache(ORDERS);
    orders.put("1", "old");
    orders.invalidateSoftly("1", ofMinutes(1));
    assertEquals("STALE old", read(orders, "1"));
    awaitRead(orders, "1", "HIT one");
  }

  @Test
  void fullPoolGivesTheLeaseBack() {
    var orders = cache(client().backgroundRefreshes(2), ORDERS.lease(Duration.ofHours(1)));
    db.hold();
    for (String id : List.of("1", "2", "3")) {
      storeStale(id);
      assertEquals("STALE old", read(orders, id));
    }
    db.awaitQueries(2);
    eventually("the third lease is free", () -> !takeLease("3", "1h").equals("null"));
    assertEquals(2, db.queries.get());
  }

  @Test
  void closingCancelsRefreshesAndFreesTheirLeases() {
    storeStale("1");
    db.hold();
    try (Guard guard = client().connect()) {
      read(guard.cache(ORDERS.lease(Duration.ofHours(1)), Codec.STRING), "1");
      db.awaitQueries(1);
    }
    eventually("the lease is free", () -> !takeLease("1", "1h").equals("null"));
  }

  @Test
  void failedRefreshKeepsStaleButInvalidatedValueNeverReturns() {
    final var orders = cache(client().localCache(100), ORDERS.backoff(ofMinutes(5)));
    storeStale("1");
    storeStale("2");
    db.failure = new IOException("down");
    read(orders, "1");
    eventually("the failure is reported", () -> redis.calls("guard.unlock") == 1);
    assertEquals("STALE old", read(orders, "1"));
    orders.invalidate("2");
    assertThrows(LoadException.class, () -> read(orders, "2"));
    assertEquals("FAILED", read(orders, "2"));
  }
}
