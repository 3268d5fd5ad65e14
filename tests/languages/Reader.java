import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.time.Duration;
import java.util.List;
import redisguard.CacheOptions;
import redisguard.Codec;
import redisguard.Guard;
import redisguard.GuardBuilder;
import redisguard.GuardException;
import redisguard.GuardLock;
import redisguard.GuardedCache;
import redisguard.LockException;
import redisguard.Outcome;

/** The Java reader. README.md describes its input and output. */
final class Reader {
  private static final BufferedReader INPUT =
      new BufferedReader(new InputStreamReader(System.in, UTF_8));
  private static final PrintStream OUTPUT = new PrintStream(System.out, true, UTF_8);
  private static GuardLock lock;

  public static void main(String[] arguments) throws IOException {
    GuardBuilder builder = builderFor(arguments[0], arguments[1]);
    if (arguments.length > 2) {
      builder.replicaWait(Duration.ZERO);
    }
    Duration minute = Duration.ofMinutes(1);
    CacheOptions options =
        CacheOptions.prefix("order:").filter("orders").shards(64).maxWait(minute).lease(minute);
    try (Guard guard = builder.timeout(minute).connect()) {
      GuardedCache<String> orders = guard.cache(options, Codec.STRING);
      for (String line = INPUT.readLine(); line != null; line = INPUT.readLine()) {
        // This client's ids are strings, whatever their type.
        String[] words = line.split(" ", 3);
        if (List.of("lock", "verify", "unlock").contains(words[0])) {
          OUTPUT.println(useLock(guard, line.split(" ")));
        } else if (line.equals("clear")) {
          orders.clear();
          OUTPUT.println("OK");
        } else if (words[0].equals("created")) {
          orders.created(words[2]);
          OUTPUT.println("OK");
        } else {
          Outcome<String> outcome = orders.get(words[2], Reader::load);
          OUTPUT.println(outcome.status() + " " + outcome.value().orElse("null"));
        }
      }
    }
  }

  private static GuardBuilder builderFor(String topology, String address) {
    return switch (topology) {
      case "cluster" -> Guard.cluster("redis://" + address);
      case "sentinel" -> Guard.builder("redis-sentinel://" + address + "#guard");
      default -> Guard.builder("redis://" + address);
    };
  }

  private static String useLock(Guard guard, String[] words) {
    try {
      switch (words[0]) {
        case "verify" -> lock.verify();
        case "unlock" -> lock.close();
        default -> {
          lock = guard.tryLock(words[1], time(words[2]), time(words[3])).orElse(null);
          return lock == null ? "TAKEN" : "HELD " + lock.fence();
        }
      }
      return "OK";
    } catch (LockException e) {
      return "LOST";
    } catch (GuardException e) {
      return "UNAVAILABLE";
    }
  }

  private static Duration time(String milliseconds) {
    return Duration.ofMillis(Long.parseLong(milliseconds));
  }

  private static String load(String id) throws IOException {
    OUTPUT.println("LOADING");
    return INPUT.readLine();
  }
}
