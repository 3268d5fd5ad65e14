package redisguard.benchmark;

import static java.nio.charset.StandardCharsets.UTF_8;
import static redisguard.benchmark.Benchmark.print;

import com.google.common.hash.BloomFilter;
import com.google.common.hash.Funnels;
import java.util.Random;
import java.util.stream.LongStream;
import redisguard.localfilter.FilterBits;

/** A lookup in the copy's bits beside Guava's, for the same strings. */
final class Lookups {
  private static final int MOST_IDS = 1_000_000;
  private static final int WARM_UP_ROUNDS = 2;
  private static final int ROUNDS = 7;

  private final FilterBits ours;
  private final BloomFilter<CharSequence> guava;

  private Lookups(FilterBits ours, long ids) {
    this.ours = ours;
    guava = BloomFilter.create(Funnels.stringFunnel(UTF_8), ids, 0.01);
    LongStream.range(0, ids).forEach(id -> guava.put(Long.toString(id)));
  }

  static void report(Redis redis, String filter, long ids) {
    Lookups lookups = new Lookups(redis.copy(filter), ids);
    print("%n| Lookup | Copy, ns | Guava, ns | Copy says maybe | Guava says maybe |");
    print("|---|--:|--:|--:|--:|");
    lookups.compare("present", draw(0, ids));
    lookups.compare("absent", draw(ids, ids));
  }

  private static String[] draw(long from, long count) {
    return new Random(from)
        .longs(Math.min(count, MOST_IDS), from, from + count)
        .mapToObj(Long::toString)
        .toArray(String[]::new);
  }

  private void compare(String name, String[] ids) {
    Samples ourTimes = new Samples();
    Samples theirTimes = new Samples();
    double ourCount = 0;
    double theirCount = 0;
    for (int round = -WARM_UP_ROUNDS; round < ROUNDS; round++) {
      long began = System.nanoTime();
      ourCount = countOurs(ids);
      long between = System.nanoTime();
      theirCount = countGuavas(ids);
      if (round >= 0) {
        theirTimes.add((double) (System.nanoTime() - between) / ids.length);
        ourTimes.add((double) (between - began) / ids.length);
      }
    }
    print(
        "| %s | %.0f | %.0f | %.2f%% | %.2f%% |",
        name,
        ourTimes.median(),
        theirTimes.median(),
        100 * ourCount / ids.length,
        100 * theirCount / ids.length);
  }

  /** Each side has a loop of its own, so that the JIT compiles it for that side alone. */
  private int countOurs(String[] ids) {
    int count = 0;
    for (String id : ids) {
      count += ours.lacks(id) ? 0 : 1;
    }
    return count;
  }

  private int countGuavas(String[] ids) {
    int count = 0;
    for (String id : ids) {
      count += guava.mightContain(id) ? 1 : 0;
    }
    return count;
  }
}
