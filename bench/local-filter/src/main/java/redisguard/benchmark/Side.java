package redisguard.benchmark;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Future;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicLong;
import redisguard.GuardedCache;
import redisguard.connection.Deadline;

/** One cache's reads, with or without the copy, and what they took. */
final class Side {
  static final int FLOOD_THREADS = 200;
  static final int REAL_ROWS = 1000;

  /** Shared, so that neither side meets the other's null markers. */
  private static final AtomicLong BOGUS_IDS = new AtomicLong();

  final Samples real = new Samples();
  final Samples bogus = new Samples();
  final Samples realInFlood = new Samples();
  final Samples bogusInFlood = new Samples();
  private final GuardedCache<String> cache;
  private long floodCommands;
  private long floodNanos;

  Side(GuardedCache<String> cache) {
    this.cache = cache;
  }

  void readReal() {
    cache
        .get("" + ThreadLocalRandom.current().nextInt(REAL_ROWS), id -> "row")
        .value()
        .orElseThrow();
  }

  void readBogus() {
    cache.get("x" + BOGUS_IDS.incrementAndGet(), id -> null).value();
  }

  /** This thread reads a real row each millisecond meanwhile, whose commands are not counted. */
  void flood(Redis redis, ExecutorService threads, Duration turn)
      throws ExecutionException, InterruptedException {
    final long commandsBefore = redis.commands() - realInFlood.count();
    final long began = System.nanoTime();
    Deadline end = Deadline.after(turn);
    List<Future<Samples>> callers = new ArrayList<>();
    for (int caller = 0; caller < FLOOD_THREADS; caller++) {
      callers.add(threads.submit(() -> readBogusUntil(end)));
    }
    while (!end.hasPassed()) {
      realInFlood.time(this::readReal);
      Thread.sleep(1);
    }
    for (Future<Samples> caller : callers) {
      bogusInFlood.addAll(caller.get());
    }
    floodNanos += System.nanoTime() - began;
    floodCommands += redis.commands() - realInFlood.count() - commandsBefore;
  }

  private Samples readBogusUntil(Deadline end) {
    Samples times = new Samples();
    while (!end.hasPassed()) {
      times.time(this::readBogus);
    }
    return times;
  }

  double commandsPerRead() {
    return (double) floodCommands / bogusInFlood.count();
  }

  double readsPerSecond() {
    return bogusInFlood.count() * 1e9 / floodNanos;
  }
}
