package redisguard.benchmark;

import static redisguard.benchmark.Benchmark.print;

import java.time.Duration;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.function.Function;
import redisguard.Codec;
import redisguard.Guard;
import redisguard.connection.Deadline;

/** Reads with and without the copy, in turns, so that drift favours neither. */
final class Reads {
  private static final int WARM_UP_ROUNDS = 2;
  private static final int ROUNDS = 4;

  private Reads() {}

  static void report(Redis redis, String filter, Duration turn) throws Exception {
    ExecutorService threads = Executors.newFixedThreadPool(Side.FLOOD_THREADS);
    try (Guard guard = redis.connect()) {
      var plain = guard.cache(Redis.options(filter), Codec.STRING);
      var copied = guard.cache(Redis.options(filter).localFilter(), Codec.STRING);
      Redis.awaitCopy(copied);
      for (int id = 0; id < Side.REAL_ROWS; id++) {
        plain.get("" + id, same -> "row");
      }
      measure(redis, threads, new Side(plain), new Side(copied), turn, WARM_UP_ROUNDS);
      Side without = new Side(plain);
      Side with = new Side(copied);
      measure(redis, threads, without, with, turn, ROUNDS);
      printTables(without, with);
    } finally {
      threads.shutdownNow();
    }
  }

  private static void measure(
      Redis redis, ExecutorService threads, Side one, Side other, Duration turn, int rounds)
      throws Exception {
    for (int round = 0; round < rounds; round++) {
      List<Side> sides = round % 2 == 0 ? List.of(one, other) : List.of(other, one);
      for (Deadline end = Deadline.after(turn); !end.hasPassed(); ) {
        sides.forEach(side -> side.real.time(side::readReal));
      }
      for (Side side : sides) {
        for (Deadline end = Deadline.after(turn.dividedBy(4)); !end.hasPassed(); ) {
          side.bogus.time(side::readBogus);
        }
        side.flood(redis, threads, turn);
      }
    }
  }

  private static void printTables(Side without, Side with) {
    print("%n| Flood from %d threads | No copy | Copy | Ratio |", Side.FLOOD_THREADS);
    print("|---|--:|--:|--:|");
    print(
        "| Redis commands a bogus read | %.3f | %.3f | %.1f times fewer |",
        without.commandsPerRead(),
        with.commandsPerRead(),
        without.commandsPerRead() / with.commandsPerRead());
    print(
        "| bogus reads a second | %,.0f | %,.0f | %.2f |",
        without.readsPerSecond(),
        with.readsPerSecond(),
        with.readsPerSecond() / without.readsPerSecond());
    print("%n| Latency, microseconds | No copy, median | p99 | Copy, median | p99 |");
    print("|---|--:|--:|--:|--:|");
    printLatency("real cached read, alone", without, with, side -> side.real);
    printLatency("real cached read, in the flood", without, with, side -> side.realInFlood);
    printLatency("bogus read, one caller with no pause", without, with, side -> side.bogus);
    printLatency("bogus read, in the flood", without, with, side -> side.bogusInFlood);
  }

  private static void printLatency(
      String name, Side without, Side with, Function<Side, Samples> times) {
    print(
        "| %s | %s | %s |",
        name, times.apply(without).medianAndP99(), times.apply(with).medianAndP99());
  }
}
