package redisguard;

import static java.time.Duration.ofHours;
import static java.time.Duration.ofMillis;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static redisguard.Threads.eventually;
import static redisguard.Threads.inThread;
import static redisguard.Threads.join;

import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import org.junit.jupiter.api.Test;

/** Tagged loads on one server, and what the process keeps of them. */
class TagTest extends OneServer {
  private Guard guard;
  private GuardedCache<String> orders;

  private void connect(GuardBuilder builder) {
    guard = closing(builder.connect());
    orders = guard.cache(ORDERS, Codec.STRING);
  }

  /** Row 1 and the marker for 9 are tagged. Row 3 is not. */
  private void keepLocally(Duration absentTtl) {
    connect(client().localCache(100).absentTtl(absentTtl));
    readTagged(orders, "1", "9");
    for (String id : List.of("3", "1", "9")) {
      warm(orders, id, redis);
    }
  }

  private void awaitTagged(String expected) {
    eventually("it reads as " + expected, () -> readTagged(orders, "1").equals(expected));
  }

  @Test
  void tagRemovesItsValuesAndMarkersAndNoOthers() {
    connect(client());
    readTagged(orders, "1", "2", "9");
    read(orders, "3");
    db.rows.put("9", "new");
    guard.invalidateTag("row:1");
    assertEquals("[LOADED one, HIT two, NULL]", readTagged(orders, "1", "2", "9"));
    guard.invalidateTag("all");
    assertEquals("[LOADED two, HIT three, LOADED new]", readTagged(orders, "2", "3", "9"));
  }

  @Test
  void softInvalidationServesTheOldValueAndTheRefreshIsTaggedToo() {
    connect(client());
    readTagged(orders, "1");
    db.rows.put("1", "new");
    guard.invalidateTag("all", TagOptions.DEFAULT.withSoft(ofHours(1)));
    assertEquals("[STALE one]", readTagged(orders, "1"));
    awaitTagged("[HIT new]");
    guard.invalidateTag("row:1");
    assertEquals("[LOADED new]", readTagged(orders, "1"));
  }

  @Test
  void whatIsLoadedInSettleWindowGoesAtItsEnd() {
    connect(client());
    eventually(
        "a load falls within the window",
        () -> {
          Deadline end = Deadline.after(ofMillis(490));
          guard.invalidateTag("all", TagOptions.DEFAULT.withSettle(ofMillis(500)));
          return readTagged(orders, "1").equals("[LOADED one]") && !end.hasPassed();
        });
    db.rows.put("1", "new");
    awaitTagged("[HIT new]");
  }

  @Test
  void laterReaderDoesNotJoinLoadThatBeganEarlier() {
    connect(client());
    db.hold();
    final var early = inThread(() -> readTagged(orders, "1"));
    db.awaitQueries(1);
    db.rows.put("1", "new");
    guard.invalidateTag("row:1");
    final var late = inThread(() -> readTagged(orders, "1"));
    redis.awaitBlocked(1);
    db.resume();
    assertEquals("[LOADED one]", join(early));
    assertEquals("[LOADED new]", join(late));
  }

  @Test
  void tagsPastTheLimitsAreNamedAndLeaveNoLease() {
    connect(client());
    var cache = guard.cache(ORDERS.lease(ofHours(1)).backoff(Duration.ZERO), Codec.STRING);
    Function<List<String>, String> get =
        tags -> cache.getTagged("1", id -> Tagged.of("list", tags)).toString();
    Map.of(ids(0, 257), "the limit is 256", List.of("é".repeat(513)), "the limit is 1024")
        .forEach(
            (tags, complaint) -> {
              var error = assertThrows(LoadException.class, () -> get.apply(tags));
              assertTrue(error.getMessage().contains(complaint), error.getMessage());
            });
    assertEquals("LOADED list", get.apply(ids(0, 256)));
    guard.invalidateTag("255");
    assertEquals("LOADED list", get.apply(List.of("x".repeat(1024))));
    assertThrows(IllegalArgumentException.class, () -> guard.invalidateTag("x".repeat(1025)));
    assertThrows(IllegalArgumentException.class, () -> TagOptions.DEFAULT.withSoft(Duration.ZERO));
  }

  @Test
  void ownInvalidationDropsTaggedAnswersAndNoOthers() {
    keepLocally(ofHours(1));
    db.rows.put("9", "new");
    guard.invalidateTag("all");
    long before = redis.calls("guard.get");
    assertEquals("[LOADED one, HIT three, LOADED new]", readTagged(orders, "1", "3", "9"));
    assertEquals(before + 2, redis.calls("guard.get"));
  }

  @Test
  void anothersInvalidationIsSeenAfterAbsentTtl() throws InterruptedException {
    keepLocally(ofMillis(300));
    db.rows.put("9", "new");
    redis.call("GUARD.INVALIDATETAG all");
    Thread.sleep(300);
    assertEquals("[LOADED one, LOADED new]", readTagged(orders, "1", "9"));
  }

  @Test
  void outageDoesNotLengthenTheLifeOfTaggedAnswers() throws InterruptedException {
    keepLocally(ofMillis(300));
    redis.kill();
    awaitRead(orders, "3", "STALE three");
    // First what Redis served, then what the outage loaded.
    for (int round = 0; round < 2; round++) {
      Thread.sleep(300);
      assertEquals("[LOADED one, STALE three]", readTagged(orders, "1", "3"));
    }
  }

  @Test
  void invalidationThatFailsStillHoldsInItsOwnProcess() {
    keepLocally(ofHours(1));
    redis.kill();
    awaitRead(orders, "3", "STALE three");
    db.queries.set(0);
    db.hold();
    final var early = inThread(() -> readTagged(orders, "2"));
    db.awaitQueries(1);
    assertThrows(UnavailableException.class, () -> guard.invalidateTag("all"));
    db.resume();
    assertEquals("[LOADED two]", join(early));
    assertEquals("[LOADED one, LOADED two]", readTagged(orders, "1", "2"));
    assertEquals("[STALE one, STALE two]", readTagged(orders, "1", "2"));
  }
}
