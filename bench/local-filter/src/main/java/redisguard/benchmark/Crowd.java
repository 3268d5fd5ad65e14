package redisguard.benchmark;

import static redisguard.benchmark.Benchmark.print;

import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import java.util.stream.Stream;
import redisguard.Codec;
import redisguard.Guard;
import redisguard.connection.Deadline;

/** Many clients fetch their first copies together: what that does to the server's other users. */
final class Crowd {
  private static final int CLIENTS = 50;
  private static final long NANOS_BETWEEN_GETS = 500_000;
  private static final long SLOW_MICROS = 1000;
  private static final Duration PATIENCE = Duration.ofMinutes(5);

  private Crowd() {}

  static void report(Redis redis, String filter, Duration turn) throws InterruptedException {
    boolean isPinned = Pinning.apartFrom(redis.pid());
    print("%n%s.", isPinned ? "The server has its own core" : "Nothing is pinned");
    List<Guard> guards = Stream.generate(redis::connect).limit(CLIENTS).toList();
    try {
      var options = Redis.options(filter).localFilter();
      var caches = guards.stream().map(guard -> guard.cache(options, Codec.STRING)).toList();
      redis.logEveryCommand();
      final Samples before = getsUntil(redis, Deadline.after(turn.multipliedBy(2))::hasPassed);
      long began = System.nanoTime();
      caches.forEach(cache -> cache.get("0", id -> "row"));
      final Samples meanwhile =
          getsUntil(redis, () -> caches.stream().allMatch(it -> it.counts().copyAge().isPresent()));
      double seconds = (System.nanoTime() - began) / 1e9;
      long[] logged = redis.loggedMicros("GUARD.BFSYNC");
      final long slow = Arrays.stream(logged).filter(micros -> micros > SLOW_MICROS).count();
      Samples syncs = new Samples();
      Arrays.stream(logged).forEach(syncs::add);

      print("%n| %d clients start together | Measured |%n|---|--:|", CLIENTS);
      print("| seconds until all have a copy | %.1f |", seconds);
      print(
          "| a sync on the server: median / p99.9 / slowest, ms | %s |", ms(syncs, 0.5, 0.999, 1));
      print("| syncs over 1 ms | %d of %d |", slow, syncs.count());
      print("| GET before: median / p99.9, ms | %s |", ms(before, 0.5, 0.999));
      print("| GET meanwhile: median / p99.9, ms | %s |", ms(meanwhile, 0.5, 0.999));
    } finally {
      guards.forEach(Guard::close);
    }
  }

  /** The round trips of a plain GET, in microseconds. There is at least one. */
  private static Samples getsUntil(Redis redis, BooleanSupplier isOver) {
    Deadline deadline = Deadline.after(PATIENCE);
    Samples times = new Samples();
    do {
      if (deadline.hasPassed()) {
        throw new IllegalStateException("the filter was not copied in " + PATIENCE);
      }
      times.time(redis::plainGet);
      LockSupport.parkNanos(NANOS_BETWEEN_GETS);
    } while (!isOver.getAsBoolean());
    return times;
  }

  private static String ms(Samples micros, double... quantiles) {
    var times = Arrays.stream(quantiles).map(share -> micros.quantile(share) / 1e3);
    return String.join(
        " / ", times.mapToObj(it -> String.format(Locale.ROOT, "%.3f", it)).toList());
  }
}
