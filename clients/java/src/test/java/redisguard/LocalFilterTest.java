package redisguard;

import static java.time.Duration.ofHours;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static redisguard.Threads.eventually;
import static redisguard.Threads.inThread;
import static redisguard.Threads.join;
import static redisguard.Threads.parked;

import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Future;
import java.util.logging.Logger;
import java.util.stream.Collectors;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import redisguard.client.RedisGuard;

/** What the shared scenarios cannot say about the copy of a filter. */
class LocalFilterTest extends OneServer {
  private static final CacheOptions COPIED = FILTERED.localFilter();

  private Relay relay;
  private Guard guard;

  @BeforeEach
  void connectThroughRelay() throws IOException {
    relay = closing(new Relay(redis));
    guard = closing(patient(relay.url()).connect());
  }

  private GuardedCache<String> withCopy(CacheOptions options) {
    var cache = guard.cache(options, Codec.STRING);
    rebuild(cache);
    awaitCopy(cache, () -> read(cache, "9"));
    return cache;
  }

  /** Returns once the server has run the sync that the read waits for. */
  private Future<String> readWithHeldSync(GuardedCache<String> cache, String id) {
    Future<Void> held = relay.holdSyncReply();
    Future<String> read = inThread(() -> read(cache, id));
    join(held);
    return read;
  }

  private Future<String> readParkedIn(String method, GuardedCache<String> cache, String id) {
    return parked(1, index -> read(cache, id), method).get(0);
  }

  private void createElsewhere(String id) {
    db.rows.put(id, "new");
    redis.call("GUARD.BFADD orders " + id);
  }

  @Test
  void syncThatRanBeforeAnAddIsNoAnswerThoughItsReplyComesLater() {
    var orders = withCopy(COPIED);
    final Future<String> earlier = readWithHeldSync(orders, "7");
    createElsewhere("8");
    Future<String> later = readParkedIn("askHeld", orders, "8");
    relay.resume();
    assertEquals("LOADED new", join(later));
    assertEquals("ABSENT", join(earlier));
  }

  @Test
  void followerTakesNoAbsentFromAnEarlierFlight() {
    var orders = withCopy(COPIED);
    Future<String> leader = readWithHeldSync(orders, "8");
    createElsewhere("8");
    Future<String> follower = readParkedIn("follow", orders, "8");
    relay.resume();
    assertEquals("ABSENT", join(leader));
    assertEquals("LOADED new", join(follower));
  }

  @Test
  void norFromTheFlightOfCacheWithNoCopy() {
    var orders = withCopy(COPIED);
    var plain = guard.cache(FILTERED, Codec.STRING);
    // The plain read's ABSENT queues behind the held reply.
    readWithHeldSync(orders, "7");
    long reads = redis.calls("guard.get");
    final Future<String> leader = inThread(() -> read(plain, "8"));
    eventually("the server has answered", () -> redis.calls("guard.get") > reads);
    createElsewhere("8");
    Future<String> follower = readParkedIn("follow", orders, "8");
    relay.resume();
    assertEquals("ABSENT", join(leader));
    assertEquals("LOADED new", join(follower));
  }

  @Test
  void copyThatIsBegunAfterAnOwnWriteHasIt() {
    var orders = guard.cache(FILTERED.localFilter(ofHours(1)), Codec.STRING);
    rebuild(orders);
    db.rows.put("8", "new");
    orders.created("8");
    awaitCopy(orders, () -> read(orders, "9"));
    assertEquals("LOADED new", read(orders, "8"));
  }

  @Test
  void interruptEndsTheWaitAndHarmsNobodyElse() {
    var orders = withCopy(COPIED);
    final Future<String> other = readWithHeldSync(orders, "7");
    CompletableFuture<Throwable> cause = new CompletableFuture<>();
    Codec.Conversion<Integer, Boolean> read =
        index -> {
          var error = assertThrows(GuardException.class, () -> read(orders, "8"));
          return cause.complete(Thread.interrupted() ? error.getCause() : null);
        };
    parked(1, read, "askHeld").get(0).cancel(true);
    assertInstanceOf(InterruptedException.class, join(cause));
    relay.resume();
    assertEquals("ABSENT", join(other));
    assertEquals("ABSENT", read(orders, "8"));
  }

  @Test
  void closingTheClientEndsTheWait() {
    var orders = withCopy(COPIED);
    readWithHeldSync(orders, "7");
    Future<String> waiting = readParkedIn("askHeld", orders, "8");
    guard.close();
    var error = assertThrows(IllegalStateException.class, () -> join(waiting));
    assertEquals("this Guard is closed", error.getMessage());
    assertEquals(0, orders.counts().copyBytes());
  }

  @Test
  void malformedReplyDropsTheCopy() {
    var orders = withCopy(COPIED);
    relay.changeSyncReplies("adds", "odds");
    createElsewhere("8");
    assertEquals("LOADED new", read(orders, "8"));
    assertEquals("ABSENT", read(orders, "7"));
    assertEquals(0, orders.counts().copyBytes());
    assertEquals(1, orders.counts().localRejections());
  }

  @Test
  void userWhoMayNotSyncReadsFromRedisAndIsToldOnce() {
    List<String> warnings = new CopyOnWriteArrayList<>();
    Logger log = Logger.getLogger("redisguard");
    log.setFilter(
        entry ->
            !entry.getMessage().contains("filter forbidden") || warnings.add(entry.getMessage()));
    closing(() -> log.setFilter(null));
    redis.call("ACL SETUSER app on >secret ~* +@all -guard.bfsync");
    var options = ORDERS.filter("forbidden").shards(4).localFilter();
    var orders = cache(patient(redis.url().replace("//", "//app:secret@")), options);
    rebuild(orders);
    for (int round = 0; round < 3; round++) {
      ids(10, 50).forEach(id -> assertEquals("ABSENT", read(orders, id)));
      eventually("each shard was refused", () -> redis.info("errorstat_NOPERM:count=") == 4);
    }
    eventually("the cause is logged", () -> !warnings.isEmpty());
    assertEquals("LOADED one", read(orders, "1"));
    assertEquals(1, warnings.size(), warnings.toString());
    assertTrue(warnings.get(0).contains("NOPERM"), warnings.get(0));
    assertEquals(4, orders.counts().syncs());
    assertEquals(0, orders.counts().localRejections());
  }

  @Test
  void copyOfSeveralChunksAndLayersAgreesWithTheServer() {
    var orders = guard.cache(COPIED, Codec.STRING);
    var size = RebuildOptions.forCapacity(40_000).withErrorRate(0.000000001);
    orders.rebuildFilter(size, () -> ids(0, 130_000).stream());
    awaitCopy(orders, () -> read(orders, "unknown"));
    // These make a layer that only the journal tells of.
    for (int from = 130_000; from < 300_000; from += 10_000) {
      redis.call("GUARD.BFADD orders " + String.join(" ", ids(from, from + 10_000)));
    }
    awaitCopy(orders, () -> read(orders, "unknown"));
    assertTrue(redis.call("GUARD.BFINFO orders").contains("layers 4"));
    assertTrue(orders.counts().copyBytes() > 4 * 256 * 1024);

    var copy = ((RedisGuard) guard).client.localFilters().open(COPIED.settings());
    Map<Boolean, List<String>> lacked =
        ids(0, 301_000).stream().collect(Collectors.partitioningBy(copy::lacks));
    assertEquals(ids(300_000, 301_000), lacked.get(true));
  }

  @Test
  void batchKeepsItsOrderAndSendsOnlyItsRealRows() {
    var orders = withCopy(COPIED);
    long reads = redis.calls("guard.get");
    var outcomes = orders.getMany(List.of("8", "1", "7"), db::loadMany);
    assertEquals("[ABSENT, LOADED one, ABSENT]", outcomes.values().toString());
    assertEquals(reads + 1, redis.calls("guard.get"));
  }
}
