package redisguard;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.time.Duration.ofMillis;
import static java.time.Duration.ofMinutes;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static redisguard.Threads.inThread;
import static redisguard.Threads.inThreads;
import static redisguard.Threads.join;

import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Random;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.IntFunction;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class ReadTest extends OneServer {
  @Test
  void loadsOnceThenHits() {
    var orders = cache(ORDERS);
    assertEquals("LOADED one", read(orders, "1"));
    assertEquals("HIT one", read(orders, "1"));
    assertEquals("one", redis.call("GET order:1"));
    assertEquals(1, db.queries.get());
  }

  @Test
  void missingRowIsCachedAsNull() {
    var orders = cache(ORDERS.nullTtl(ofMinutes(4)));
    assertEquals("NULL", read(orders, "9"));
    assertEquals(Optional.empty(), orders.get("9", db::load).value());
    assertEquals(1, db.queries.get());
    assertTrue(Long.parseLong(redis.call("GUARD.GET order:9", 3)) > 60_000);
  }

  @Test
  void emptyBinaryAndNullLookingValuesAreValues() {
    var blobs = closing(client().connect()).cache(ORDERS, Codec.BYTES);
    for (byte[] value : List.of(new byte[0], "NULL".getBytes(UTF_8), new byte[] {0, -1, 13, 10})) {
      String id = "né {" + Arrays.toString(value).replace(" ", "");
      blobs.get(id, same -> value);
      Outcome<byte[]> outcome = blobs.get(id, same -> null);
      assertEquals(Status.HIT, outcome.status());
      assertArrayEquals(value, outcome.value().orElseThrow());
    }
  }

  @Test
  void timesComeFromThePolicyUnlessTheCacheSetsThem() {
    setPolicy("{'ttl':'2h','jitter':'0'}");
    read(cache(ORDERS), "1");
    read(cache(ORDERS.ttl(Duration.ofHours(5), Duration.ZERO)), "2");
    assertEquals(7200, Long.parseLong(redis.call("TTL order:1")), 60);
    assertEquals(18_000, Long.parseLong(redis.call("TTL order:2")), 60);
  }

  @Test
  void absentAndInvalidAreNotFoundWithoutQuery() {
    setPolicy("{'id_pattern':'[0-9]+'}");
    var orders = cache(FILTERED);
    rebuild(orders);
    assertEquals("ABSENT", read(orders, "9"));
    assertEquals("INVALID", read(orders, "x"));
    assertEquals(Optional.empty(), orders.get("x", db::load).value());
    assertEquals(0, db.queries.get());
  }

  @Test
  void spentBudgetIsRefusedRatherThanNotFound() {
    setPolicy("{'node_loads_per_second':1}");
    var orders = cache(ORDERS);
    Outcome<String> limited = firstRefusal(id -> orders.get("" + id, db::load));
    assertEquals(Status.LIMITED, assertThrows(RefusedException.class, limited::value).status());
    assertTrue(limited.retryAfter().toMillis() > 0);
  }

  @Test
  void callerOfBogusIdsIsChallenged() {
    setPolicy("{'defence':{'level':3,'caller_per_second':100000}}");
    var orders = cache(FILTERED);
    rebuild(orders);
    ReadOptions bot = ReadOptions.DEFAULT.withCaller("bot");
    Outcome<String> refusal = firstRefusal(id -> orders.get("x" + id, bot, db::load));
    assertEquals(Status.CHALLENGE, assertThrows(RefusedException.class, refusal::value).status());
    assertEquals("LOADED one", read(orders, "1"));
  }

  @Test
  void waitThatRunsOutIsBusy() {
    takeLease("1", "1h");
    for (Duration wait : List.of(Duration.ZERO, ofMillis(100))) {
      Outcome<String> outcome = cache(ORDERS.maxWait(wait)).get("1", db::load);
      assertEquals(Status.BUSY, assertThrows(RefusedException.class, outcome::value).status());
    }
    assertEquals(0, db.queries.get());
  }

  @Test
  void getManyLoadsAllMissesInOneQueryAndKeepsTheOrder() {
    var orders = cache(ORDERS);
    read(orders, "2");
    assertEquals(
        "{3=LOADED three, 9=NULL, 2=HIT two, 1=LOADED one}",
        orders.getMany(List.of("3", "9", "2", "3", "1"), db::loadMany).toString());
    assertEquals("{9=NULL, 1=HIT one}", orders.getMany(List.of("9", "1"), db::loadMany).toString());
    assertEquals(Map.of(), orders.getMany(List.of(), db::loadMany));
    assertEquals(2, db.queries.get());
  }

  @Test
  void getManyFillsItsOwnKeysBeforeItWaitsForOthers() {
    String token = takeLease("1", "1h");
    var orders = cache(ORDERS);
    final var batch = inThread(() -> orders.getMany(List.of("1", "2"), db::loadMany));
    redis.awaitBlocked(1);
    assertEquals("two", redis.call("GET order:2"));
    redis.call("GUARD.SETJITTER order:1 theirs TOKEN " + token);
    assertEquals("{1=HIT theirs, 2=LOADED two}", join(batch).toString());
  }

  @Test
  void overlappingBatchesLoadEachRowOnce() {
    var processes = List.of(cache(ORDERS), cache(ORDERS));
    List<String> loaded = new CopyOnWriteArrayList<>();
    join(
        inThreads(
            8,
            thread -> {
              List<String> ids =
                  new ArrayList<>(IntStream.range(0, 200).mapToObj(id -> "" + id).toList());
              Collections.shuffle(ids, new Random(thread));
              var outcomes =
                  processes
                      .get(thread % 2)
                      .getMany(
                          ids,
                          missing -> {
                            loaded.addAll(missing);
                            return missing.stream()
                                .collect(Collectors.toMap(id -> id, id -> "v" + id));
                          });
              ids.forEach(id -> assertEquals(Optional.of("v" + id), outcomes.get(id).value()));
              return null;
            }));
    assertEquals(200, loaded.size());
  }

  @Test
  void createdInvalidateAndDeletedFollowTheRow() {
    var orders = cache(FILTERED);
    rebuild(orders);
    db.rows.put("9", "new");
    orders.created("9");
    assertEquals("LOADED new", read(orders, "9"));
    db.rows.put("9", "changed");
    orders.invalidate("9");
    assertEquals("LOADED changed", read(orders, "9"));
    orders.deleted("9");
    assertEquals("NULL", read(orders, "9"));
    assertTrue(Long.parseLong(redis.call("GUARD.GET order:9", 3)) > 3_600_000);
  }

  @Test
  void fillWithinTheSettleWindowEndsWithIt() {
    var orders = cache(ORDERS.ttl(Duration.ofHours(1)).settle(ofMinutes(1)));
    orders.invalidate("1");
    read(orders, "1");
    assertEquals(30_000, Long.parseLong(redis.call("GUARD.GET order:1", 3)), 30_000);
  }

  @Test
  void fullServerStillReturnsTheRowAndRemovesOldValues() {
    var orders = cache(ORDERS);
    read(orders, "2");
    Outcome<String> outcome = orders.get("1", id -> redis.call("CONFIG SET maxmemory 1"));
    assertEquals("LOADED OK", outcome.toString());
    orders.deleted("2");
    assertNotEquals("HIT two", read(orders, "2"));
  }

  @Test
  void mistakesAreNamed() {
    Guard guard = closing(client().connect());
    var numbers =
        guard.cache(
            ORDERS,
            Codec.<Integer>of(n -> new byte[0], b -> Integer.valueOf(new String(b, UTF_8))));
    redis.call("SET order:1 text");
    redis.call("LPUSH order:2 item");
    assertMentions("cannot decode the value of order:1", () -> numbers.get("1", id -> 1));
    assertMentions("GUARD.GET order:2: WRONGTYPE", () -> numbers.get("2", id -> 1));
    assertMentions("valid Unicode", () -> numbers.get("a" + Character.MIN_SURROGATE, id -> 1));
    assertMentions("has no filter", () -> numbers.rebuildFilter(SMALL, Stream::empty));
    assertMentions("nullTtl must be at most", () -> ORDERS.nullTtl(ofMinutes(6)));
    assertMentions("shards must be positive", () -> ORDERS.shards(0));
    guard.close();
    assertMentions("closed", () -> numbers.get("3", id -> 1));
  }

  @Test
  void errorOnOneKeyGivesBackTheBatchsLeases() {
    var orders = cache(ORDERS.lease(Duration.ofHours(1)));
    redis.call("LPUSH order:2 item");
    assertThrows(GuardException.class, () -> orders.getMany(List.of("1", "2", "3"), db::loadMany));
    assertEquals("LOADED one", read(orders, "1"));
    assertEquals("LOADED three", read(orders, "3"));
  }

  private static void assertMentions(String text, Runnable mistake) {
    String message = assertThrows(RuntimeException.class, mistake::run).getMessage();
    assertTrue(message.contains(text), message);
  }

  private static Outcome<String> firstRefusal(IntFunction<Outcome<String>> read) {
    return IntStream.range(0, 5000)
        .mapToObj(read)
        .filter(outcome -> outcome.status().isRefusal())
        .findFirst()
        .orElseThrow();
  }

  @Test
  void failedBatchIsOneFailureToTheBreaker() {
    setPolicy("{'breaker':{'window':'1h','open':'1h'}}");
    var orders = cache(ORDERS);
    db.failure = new IllegalStateException("disk on fire");
    // An open breaker would answer FAILED, and not throw.
    for (int batch = 0; batch < 20; batch++) {
      List<String> ids = ids(batch * 50, batch * 50 + 50);
      assertThrows(LoadException.class, () -> orders.getMany(ids, db::loadMany));
    }
    assertEquals("FAILED", read(orders, "5000"));
  }

  @Test
  void callerNamedFilterReadsUnderNarrowAcl() {
    redis.call("ACL SETUSER app on >pw ~order:* ~orders +@all");
    GuardBuilder app = patient(redis.url().replace("//", "//app:pw@"));
    ReadOptions read = ReadOptions.FRESH.withCaller("filter");
    assertEquals("LOADED one", cache(app, ORDERS).get("1", read, db::load).toString());
    assertEquals("LOADED two", cache(app, FILTERED).get("2", read, db::load).toString());
  }
}
