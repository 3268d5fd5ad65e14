package redisguard;

import static java.time.Duration.ofMillis;
import static java.time.Duration.ofMinutes;
import static java.time.Duration.ofSeconds;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static redisguard.Threads.eventually;
import static redisguard.Threads.inThread;
import static redisguard.Threads.join;

import java.time.Duration;
import java.util.Collections;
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
  void freshReadersGoToTheDatabase() {
    var orders = cache(client().localCache(100), ORDERS);
    warm(orders, "1", redis);
    redis.kill();
    db.rows.put("1", "new");
    awaitRead(orders, "1", "STALE one");
    assertEquals("LOADED new", orders.get("1", ReadOptions.FRESH, db::load).toString());
  }

  @Test
  void localServingEndsAfterTheStatedTime() {
    var orders = cache(client().localCache(100).outageServing(ofMillis(300)), ORDERS);
    warm(orders, "1", redis);
    redis.kill();
    db.rows.put("1", "new");
    awaitRead(orders, "1", "LOADED new");
  }

  @Test
  void databaseLoadsAreCapped() {
    Guard guard = closing(client().outageLoads(3).connect());
    var orders = guard.cache(ORDERS, Codec.STRING);
    redis.kill();
    db.hold();
    final var readers = Threads.parked(10, index -> read(orders, "k" + index), "loadUnguarded");
    db.awaitQueries(3);
    assertEquals("LIMITED", read(guard.cache(ORDERS.maxWait(ofMillis(50)), Codec.STRING), "1"));
    assertEquals(3, db.queries.get());
    db.resume();
    assertEquals(Collections.nCopies(10, "NULL"), join(readers));
  }

  @Test
  void failedWritesAreReportedAndStillEvictLocally() {
    Guard guard = closing(client().localCache(100).connect());
    var orders = guard.cache(ORDERS, Codec.STRING);
    warm(orders, "1", redis);
    redis.kill();
    db.rows.put("1", "new");
    assertThrows(UnavailableException.class, () -> orders.invalidate("1"));
    assertThrows(UnavailableException.class, () -> orders.created("2"));
    assertThrows(UnavailableException.class, () -> orders.deleted("2"));
    assertThrows(UnavailableException.class, () -> guard.throttle("t", 1, ofSeconds(1)));
    assertThrows(UnavailableException.class, () -> guard.tryLock("l", ofSeconds(1), Duration.ZERO));
    assertEquals("LOADED new", read(orders, "1"));
  }

  @Test
  void reconnectingClearsWhatTheOutageServed() throws Exception {
    Guard guard = closing(client().localCache(100).connect());
    var orders = guard.cache(ORDERS, Codec.STRING);
    warm(orders, "1", redis);
    redis.kill();
    awaitRead(orders, "1", "STALE one");
    db.rows.put("1", "new");
    redis.start();
    eventually("the local cache is empty", () -> guard.local.size() == 0);
    awaitRead(orders, "1", "HIT new");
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

  @Test
  void waiterAndLoaderSurviveTheKill() {
    var orders = cache(ORDERS);
    takeLease("1", "1h");
    var waiter = inThread(() -> read(orders, "1"));
    redis.awaitBlocked(1);
    Outcome<String> loaded =
        orders.get(
            "2",
            id -> {
              redis.kill();
              return "two";
            });
    assertEquals("LOADED two", loaded.toString());
    assertEquals("LOADED one", join(waiter));
  }

  @Test
  void primaryThatRefusesWritesIsStillRead() {
    var orders = cache(FILTERED);
    rebuild(orders);
    read(orders, "1");
    orders.put("3", "old");
    orders.invalidateSoftly("3", ofMinutes(1));
    redis.call("CONFIG SET min-replicas-to-write 1");
    assertEquals("HIT one", read(orders, "1"));
    assertEquals("LOADED two", read(orders, "2"));
    assertEquals("STALE old", read(orders, "3"));
    assertEquals("LOADED three", orders.get("3", ReadOptions.FRESH, db::load).toString());
    assertEquals("ABSENT", read(orders, "9"));
    assertThrows(UnavailableException.class, () -> orders.invalidate("1"));
  }
}
