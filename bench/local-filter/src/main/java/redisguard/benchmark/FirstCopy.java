package redisguard.benchmark;

import static redisguard.benchmark.Benchmark.print;

import java.lang.management.ManagementFactory;
import java.util.Locale;
import java.util.StringJoiner;
import redisguard.Codec;
import redisguard.Counts;
import redisguard.Guard;

/**
 * The time from a new client's first read until its copy is current, and the heap that it keeps.
 */
final class FirstCopy {
  /** Each begins with a random pause, so one time would say little. */
  private static final int RUNS = 3;

  private static final double MIB = 1 << 20;

  private FirstCopy() {}

  static void printHead() {
    print("%n| First copy, ids | Seconds, in each run | Syncs | Bits, MiB | Heap, MiB |");
    print("|--:|--:|--:|--:|--:|");
  }

  static void report(Redis redis, String filter, long ids) throws InterruptedException {
    StringJoiner seconds = new StringJoiner(", ");
    Counts counts = null;
    long heap = 0;
    for (int run = 0; run < RUNS; run++) {
      try (Guard guard = redis.connect()) {
        var cache = guard.cache(Redis.options(filter).localFilter(), Codec.STRING);
        final long heapBefore = liveHeap();
        long began = System.nanoTime();
        Redis.awaitCopy(cache);
        seconds.add(String.format(Locale.ROOT, "%.2f", (System.nanoTime() - began) / 1e9));
        heap = liveHeap() - heapBefore;
        counts = cache.counts();
      }
    }
    print(
        "| %,d | %s | %d | %.1f | %.1f |",
        ids, seconds, counts.syncs(), counts.copyBytes() / MIB, heap / MIB);
  }

  private static long liveHeap() {
    System.gc();
    return ManagementFactory.getMemoryMXBean().getHeapMemoryUsage().getUsed();
  }
}
