package redisguard;

import static java.time.Duration.ofDays;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static redisguard.Threads.eventually;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import redisguard.commands.KeySpace;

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
  void keeperGoesOnAfterItsSourceHasThrownAnError() {
    AtomicBoolean hasThrown = new AtomicBoolean();
    Callable<Stream<?>> source =
        () -> {
          if (!hasThrown.getAndSet(true)) {
            throw new NoClassDefFoundError("the driver");
          }
          return Stream.of(1);
        };
    var orders = cache(FILTERED.filterSource(SMALL, ofDays(1), source));
    eventually("it gates", () -> read(orders, "x" + System.nanoTime()).equals("ABSENT"));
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
}
