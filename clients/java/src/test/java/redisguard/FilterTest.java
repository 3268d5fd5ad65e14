package redisguard;

import static java.time.Duration.ofMillis;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static redisguard.Threads.eventually;
import static redisguard.Threads.inThreads;
import static redisguard.Threads.join;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class FilterTest extends OneServer {
  private static final CacheOptions SHARDED = FILTERED.shards(4);

  @Test
  void shardsMatchTheSharedVectors() throws IOException {
    List<String> lines = Files.readAllLines(Path.of("../../tests/fixtures/shard-vectors.tsv"));
    assertFalse(lines.isEmpty());
    for (String line : lines) {
      String[] fields = line.split("\t");
      assertEquals(
          Integer.parseInt(fields[2]),
          KeySpace.shardOf(fields[0], Integer.parseInt(fields[1])),
          line);
    }
  }

  @Test
  void shardedNamesFollowTheContract() {
    var orders = cache(FILTERED.shards(64));
    db.rows.put("123456789", "row");
    rebuild(orders);
    read(orders, "123456789");
    assertEquals("row", redis.call("GET order:{3}:123456789"));
    assertEquals("1", redis.call("GUARD.BFEXISTS orders:64:{3} 123456789"));
  }

  @Test
  void everyIdOfLongScanIsLoadedAndTheStreamClosed() {
    AtomicBoolean closed = new AtomicBoolean();
    var orders = cache(SHARDED);
    assertEquals(
        Rebuild.COMMITTED,
        orders.rebuildFilter(
            RebuildOptions.forCapacity(25_000),
            () -> IntStream.range(0, 25_000).boxed().onClose(() -> closed.set(true))));
    List<String> sample =
        IntStream.range(0, 25_000)
            .filter(id -> id % 50 == 0 || id % 50 == 49)
            .mapToObj(id -> "" + id)
            .toList();
    orders
        .getMany(sample, db::loadMany)
        .forEach((id, outcome) -> assertEquals(Status.NULL, outcome.status(), id));
    assertTrue(closed.get());
  }

  @Test
  void ofInstancesStartingTogetherOneScans() {
    var instances = List.of(cache(SHARDED), cache(SHARDED), cache(SHARDED));
    db.hold();
    var results =
        inThreads(
            6,
            index ->
                instances
                    .get(index % 3)
                    .rebuildFilter(SMALL, () -> db.loadMany(List.of("1")).keySet().stream()));
    eventually("the losers return", () -> results.stream().filter(Future::isDone).count() == 5);
    db.resume();
    assertEquals(5, Collections.frequency(join(results), Rebuild.BUSY));
    assertEquals("LOADED one", read(instances.get(0), "1"));
    assertEquals("ABSENT", read(instances.get(0), "2"));
  }

  @Test
  void rowCreatedDuringTheScanIsKept() {
    var orders = cache(SHARDED);
    rebuild(orders);
    orders.rebuildFilter(
        SMALL,
        () -> {
          db.rows.put("9", "new");
          orders.created("9");
          assertEquals("LOADED two", read(orders, "2"));
          return Stream.of("1");
        });
    assertEquals("LOADED new", read(orders, "9"));
    assertEquals("ABSENT", read(orders, "3"));
  }

  @Test
  void failedOrEmptyScanCommitsNothingAndBlocksNobody() {
    var orders = cache(SHARDED);
    rebuild(orders);
    assertThrows(
        LoadException.class,
        () -> orders.rebuildFilter(SMALL, () -> Stream.of("1", "x").map(Integer::valueOf)));
    assertEquals(Rebuild.EMPTY, orders.rebuildFilter(SMALL, Stream::empty));
    assertEquals("LOADED two", read(orders, "2"));
    assertEquals("ABSENT", read(orders, "9"));
    assertEquals(Rebuild.COMMITTED, rebuild(orders));
  }

  @Test
  void gateOpensWhenTrustRunsOut() {
    var orders = cache(FILTERED);
    orders.rebuildFilter(SMALL.withTrust(ofMillis(100)), () -> Stream.of("1"));
    awaitRead(orders, "2", "HIT two");
  }
}
