package redisguard;

import static redisguard.Threads.eventually;

import java.time.Duration;
import org.junit.jupiter.api.Test;

class RefreshTest extends OneServer {
  private void storeStale(String id) {
    redis.call("GUARD.SETJITTER order:" + id + " old 1ms 0 STALE FOREVER");
    eventually("it is stale", () -> redis.call("GUARD.GET_RO order:" + id).startsWith("STALE"));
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
}
