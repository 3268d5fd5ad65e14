package redisguard;

import static java.time.Duration.ofMillis;
import static java.time.Duration.ofMinutes;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static redisguard.Threads.eventually;
import static redisguard.Threads.inThread;
import static redisguard.Threads.inThreads;
import static redisguard.Threads.join;

import java.io.IOException;
import java.time.Duration;
import java.util.Collections;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class StampedeTest extends OneServer {
  private static final CacheOptions LONG_LEASE = ORDERS.lease(Duration.ofHours(1));

  @Test
  void twoHundredCallersInOneProcessSendOneRead() {
    var orders = cache(LONG_LEASE);
    db.hold();
    var leader = inThread(() -> read(orders, "1"));
    db.awaitQueries(1);
    var followers = Threads.parked(199, index -> read(orders, "1"), "follow");
    db.resume();
    assertEquals("LOADED one", join(leader));
    assertEquals(Collections.nCopies(199, "LOADED one"), join(followers));
    assertEquals(1, db.queries.get());
    assertEquals(1, redis.calls("guard.get"));
  }

  @Test
  void otherProcessesWaitWithoutPollingOrBlockingTheirSharedConnection() {
    var holder = cache(LONG_LEASE);
    var other = cache(LONG_LEASE);
    db.hold();
    final var load = inThread(() -> read(holder, "1"));
    db.awaitQueries(1);
    final var waiter = inThread(() -> read(other, "1"));
    redis.awaitBlocked(1);
    assertEquals("LOADED free", other.get("2", id -> "free").toString());
    db.resume();
    assertEquals(List.of("LOADED one", "HIT one"), join(List.of(load, waiter)));
    assertTrue(redis.calls("guard.get") <= 5);
  }

  @Test
  void moreWaitersThanConnectionsCannotStarveTheHolder() {
    var orders = cache(client().waitingConnections(2), ORDERS);
    List<String> tokens = IntStream.range(0, 20).mapToObj(id -> takeLease("k" + id, "1h")).toList();
    final var waiters = inThreads(100, index -> read(orders, "k" + index % 20));
    redis.awaitBlocked(2);
    assertEquals("LOADED one", read(orders, "1"));
    for (int id = 0; id < 20; id++) {
      redis.call("GUARD.SETJITTER order:k" + id + " v TOKEN " + tokens.get(id));
    }
    assertEquals(Collections.nCopies(100, "HIT v"), join(waiters));
  }

  @Test
  void waiterTakesOverFromDeadHolder() {
    var orders = cache(ORDERS);
    takeLease("1", "200ms");
    var values = join(inThreads(100, index -> orders.get("1", db::load).value().orElseThrow()));
    assertEquals(Collections.nCopies(100, "one"), values);
    assertEquals(1, db.queries.get());
  }

  @Test
  void slowLoadKeepsItsLease() {
    var holder = cache(ORDERS.lease(ofMillis(1500)));
    var other = cache(ORDERS);
    db.hold();
    final var load = inThread(() -> read(holder, "1"));
    db.awaitQueries(1);
    var waiter = inThread(() -> read(other, "1"));
    eventually("the first lease would have lapsed", () -> redis.calls("guard.renew") >= 4);
    db.resume();
    assertEquals(List.of("LOADED one", "HIT one"), join(List.of(load, waiter)));
  }

  @Test
  void failedLoadAnswersEveryoneAndCachesNoNull() {
    var holder = cache(LONG_LEASE.backoff(ofMinutes(5)));
    var other = cache(ORDERS);
    db.hold();
    final var leader = inThread(() -> read(holder, "1"));
    db.awaitQueries(1);
    final var follower = Threads.parked(1, index -> read(holder, "1"), "follow");
    final var waiters = inThreads(50, index -> read(other, "1"));
    redis.awaitBlocked(1);
    db.failure = new IOException("down");
    db.resume();
    assertSame(db.failure, assertThrows(LoadException.class, () -> join(leader)).getCause());
    assertSame(db.failure, assertThrows(LoadException.class, () -> join(follower)).getCause());
    assertEquals(Collections.nCopies(50, "FAILED"), join(waiters));
    assertThrows(RefusedException.class, () -> other.get("1", db::load).value());
    assertEquals(1, db.queries.get());
  }

  @Test
  void withoutBackoffTheNextReaderLoads() {
    var orders = cache(LONG_LEASE.backoff(Duration.ZERO));
    assertThrows(
        AssertionError.class,
        () ->
            orders.get(
                "1",
                id -> {
                  throw new AssertionError();
                }));
    assertEquals("LOADED one", read(orders, "1"));
  }

  @Test
  void cancelledLoadPassesTheLeaseToFollower() {
    var orders = cache(LONG_LEASE.backoff(ofMinutes(5)));
    db.hold();
    var leader = inThread(() -> read(orders, "1"));
    db.awaitQueries(1);
    final var follower = Threads.parked(1, index -> read(orders, "1"), "follow");
    leader.cancel(true);
    db.awaitQueries(2);
    db.resume();
    assertEquals(List.of("LOADED one"), join(follower));
  }

  @Test
  void cancelledWaiterLeavesTheQueue() {
    var orders = cache(LONG_LEASE);
    final String token = takeLease("1", "1h");
    var waiter = inThread(() -> read(orders, "1"));
    redis.awaitBlocked(1);
    waiter.cancel(true);
    redis.awaitBlocked(0);
    redis.call("GUARD.UNLOCK order:1 " + token);
    assertEquals("LOADED one", read(orders, "1"));
  }

  @Test
  void loadOvertakenByChangeIsNeitherKeptNorShared() {
    var orders = cache(client().localCache(100), LONG_LEASE);
    db.hold();
    final var leader = inThread(() -> read(orders, "1"));
    db.awaitQueries(1);
    db.rows.put("1", "new");
    cache(ORDERS).invalidate("1");
    var latecomer = Threads.parked(1, index -> read(orders, "1"), "follow");
    db.resume();
    assertEquals("LOADED one", join(leader));
    assertEquals(List.of("LOADED new"), join(latecomer));
    assertEquals("HIT new", read(orders, "1"));
  }

  @Test
  void readAfterOwnInvalidationDoesNotJoinOlderLoad() {
    var orders = cache(LONG_LEASE);
    db.hold();
    inThread(() -> read(orders, "1"));
    db.awaitQueries(1);
    orders.invalidate("1");
    assertEquals("LOADED new", orders.get("1", id -> "new").toString());
  }
}
