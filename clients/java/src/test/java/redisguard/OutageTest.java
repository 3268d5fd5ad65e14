package redisguard;

import static java.time.Duration.ofSeconds;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.List;
import java.util.Optional;
import java.util.Random;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class OutageTest extends OneServer {
  private static final int KEYS = 10_000;
  private static final int READS = 20_000;

  @Test
  void hotKeysAreServedLocallyWhenRedisIsKilled() {
    List<String> ids = IntStream.range(0, KEYS).mapToObj(id -> "k" + id).toList();
    ids.forEach(id -> db.rows.put(id, "v" + id));
    cache(ORDERS).getMany(ids, db::loadMany);
    var orders = cache(client().localCache(KEYS / 50), ORDERS);
    Random random = new Random(1);
    Runnable skewedLoad =
        () -> {
          for (int count = 0; count < READS; count++) {
            String id = ids.get(random.nextInt(random.nextDouble() < 0.92 ? KEYS / 100 : KEYS));
            assertEquals(Optional.of("v" + id), orders.get(id, db::load).value());
          }
        };
    skewedLoad.run();
    redis.kill();
    db.queries.set(0);
    skewedLoad.run();
    double share = 1 - (double) db.queries.get() / READS;
    System.out.println("served locally in the outage: %.1f%%".formatted(100 * share));
    assertTrue(share >= 0.9, "served locally: " + share);
  }

  @Test
  void silentServerIsAnOutageToo() throws Exception {
    var orders = cache(Guard.builder(redis.url()).timeout(ofSeconds(4)).localCache(100), ORDERS);
    warm(orders, "1", redis);
    redis.signal("STOP");
    awaitRead(orders, "1", "STALE one");
    assertEquals("LOADED two", read(orders, "2"));
    redis.signal("CONT");
    awaitRead(orders, "2", "HIT two");
  }
}
