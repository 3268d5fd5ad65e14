package redisguard;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static redisguard.Threads.eventually;
import static redisguard.Threads.inThreads;
import static redisguard.Threads.join;

import java.io.IOException;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import tools.jackson.databind.JsonNode;

class ShopRestartTest extends Deployment {
  /** Redis comes back with the values from before the writes, so only their retries help. */
  @Test
  void writesDuringAnOutageReachRedisAfterIt() throws IOException {
    assertCurrent(4001);
    assertCurrent(4006);
    redis.call("SAVE");
    redis.kill();
    long placed;
    try {
      first.post("/orders/4001/address?address=moved").json();
      placed = place(second, 802);
      assertCurrent(4001);
      assertCurrent(placed);
      assertEquals(503, first.post("/orders/4001/payment?card=visa").status());
      assertFalse(order(4001).get("paid").asBoolean());
      both.forEach(instance -> assertTrue(instance.metric("writes.pending") > 0));
    } finally {
      redis.start();
    }
    assertEquals("1", redis.call("EXISTS guard:orders:4006"), "the snapshot was loaded");

    // Until its retry lands, only the instance that made a write is sure to show it.
    eventually(
        "the retries have landed",
        () -> {
          assertCurrent(first, 4001);
          assertCurrent(second, placed);
          return both.stream().allMatch(instance -> instance.metric("writes.pending") == 0);
        });
    awaitFilter();
    assertCurrent(4001);
    assertCurrent(placed);
    first.post("/orders/4001/payment?card=visa").json();
    assertCurrent(4001);
  }

  /** Redis took these orders' ids and then lost them, so no instance has a write to retry. */
  @Test
  void filterFromAnOlderSnapshotTurnsNoRealOrderAway() throws Exception {
    redis.call("SAVE");
    List<Long> placed = IntStream.range(0, 100).mapToObj(n -> place(both.get(n % 2), 900)).toList();
    final List<JsonNode> rows = placed.stream().map(Deployment::order).toList();
    redis.kill();
    redis.start();
    assertEquals("1", redis.call("EXISTS orders"), "the old filter was loaded");

    // Each order is read once, since a cached one would not meet the filter. Half are read as
    // soon as an instance has reconnected, and half once the filter gates again.
    join(
        inThreads(
            2,
            side -> {
              Instance instance = both.get(side);
              eventually("it has reconnected", () -> instance.metric("outage") == 0);
              for (int n = side; n < 50; n += 2) {
                assertEquals(rows.get(n), instance.get("/orders/" + placed.get(n)).json());
              }
              return null;
            }));
    awaitFilter();
    for (int n = 50; n < 100; n++) {
      assertEquals(rows.get(n), both.get(n % 2).get("/orders/" + placed.get(n)).json());
    }
  }
}
