import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.time.Duration;
import redisguard.CacheOptions;
import redisguard.Codec;
import redisguard.Guard;
import redisguard.GuardBuilder;
import redisguard.GuardedCache;
import redisguard.Outcome;

/** The Java reader. README.md describes its input and output. */
final class Reader {
  private static final BufferedReader INPUT =
      new BufferedReader(new InputStreamReader(System.in, UTF_8));
  private static final PrintStream OUTPUT = new PrintStream(System.out, true, UTF_8);

  public static void main(String[] arguments) throws IOException {
    String url = "redis://" + arguments[1];
    GuardBuilder builder = arguments[0].equals("cluster") ? Guard.cluster(url) : Guard.builder(url);
    Duration minute = Duration.ofMinutes(1);
    CacheOptions options =
        CacheOptions.prefix("order:").filter("orders").shards(64).maxWait(minute).lease(minute);
    try (Guard guard = builder.timeout(minute).connect()) {
      GuardedCache<String> orders = guard.cache(options, Codec.STRING);
      for (String line = INPUT.readLine(); line != null; line = INPUT.readLine()) {
        // This client's ids are strings, whatever their type.
        String[] words = line.split(" ", 3);
        if (words[0].equals("created")) {
          orders.created(words[2]);
          OUTPUT.println("OK");
        } else {
          Outcome<String> outcome = orders.get(words[2], Reader::load);
          OUTPUT.println(outcome.status() + " " + outcome.value().orElse("null"));
        }
      }
    }
  }

  private static String load(String id) throws IOException {
    OUTPUT.println("LOADING");
    return INPUT.readLine();
  }
}
