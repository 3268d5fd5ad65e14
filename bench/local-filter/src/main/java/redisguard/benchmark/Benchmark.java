package redisguard.benchmark;

import java.time.Duration;
import java.util.Locale;

/** Measures the copy of a filter. Takes a server's URL, and how many ids the filter has. */
public final class Benchmark {
  private static final long USUAL_IDS = 10_000_000;

  private Benchmark() {}

  /** Prints Markdown tables. With fewer ids than usual, the timed turns are short too. */
  public static void main(String[] args) throws Exception {
    long ids = args.length > 1 ? Long.parseLong(args[1]) : USUAL_IDS;
    Duration turn = Duration.ofMillis(ids < USUAL_IDS ? 200 : 2000);
    print(
        "%n%,d ids at 1%%, %d cores, Java %d.",
        ids, Runtime.getRuntime().availableProcessors(), Runtime.version().feature());
    try (Redis redis = new Redis(args[0])) {
      redis.buildFilter("orders", ids);
      Lookups.report(redis, "orders", ids);
      Reads.report(redis, "orders", turn);
      redis.buildFilter("large", 10 * ids);
      FirstCopy.printHead();
      FirstCopy.report(redis, "orders", ids);
      FirstCopy.report(redis, "large", 10 * ids);
      Crowd.report(redis, "large", turn);
    }
  }

  static void print(String format, Object... values) {
    System.out.println(String.format(Locale.ROOT, format, values));
  }
}
