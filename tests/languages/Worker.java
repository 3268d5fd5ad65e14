import static java.nio.charset.StandardCharsets.UTF_8;
import static java.time.Duration.ofMillis;
import static java.util.stream.Collectors.joining;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.UncheckedIOException;
import java.net.Socket;
import java.time.Duration;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import redisguard.CacheOptions;
import redisguard.Codec;
import redisguard.Guard;
import redisguard.GuardException;
import redisguard.GuardLock;
import redisguard.GuardedCache;
import redisguard.Outcome;
import redisguard.ReadOptions;
import redisguard.Status;
import redisguard.Tagged;

/** The Java worker. ../whole/README.md describes its input and output. */
final class Worker {
  private static final Map<String, GuardedCache<String>> CACHES = new HashMap<>();
  private static final Map<String, ReadOptions> MODES =
      Map.of(
          "plain", ReadOptions.DEFAULT,
          "consistent", ReadOptions.DEFAULT.withMaxStaleness(Duration.ZERO),
          "fresh", ReadOptions.FRESH);

  private final Guard guard;
  private final Socket socket;
  private final BufferedReader lines;
  private GuardLock lock;

  private Worker(Guard guard, Socket socket) throws IOException {
    this.guard = guard;
    this.socket = socket;
    lines = new BufferedReader(new InputStreamReader(socket.getInputStream(), UTF_8));
  }

  public static void main(String[] arguments) throws IOException {
    var nodes = Stream.of(arguments).skip(2).map(port -> "redis://java:secret@127.0.0.1:" + port);
    Guard guard = Guard.cluster(nodes.toArray(String[]::new)).localCache(5000).connect();
    for (String prefix : List.of("order:", "orders-of:", "coupon:")) {
      CacheOptions options = CacheOptions.prefix(prefix).refreshInline(true);
      if (prefix.equals("order:")) {
        options = options.filter("orders").shards(8).localFilter();
      }
      CACHES.put(prefix, guard.cache(options, Codec.STRING));
    }
    for (int lane = 0; lane < Integer.parseInt(arguments[1]); lane++) {
      Socket socket = new Socket("127.0.0.1", Integer.parseInt(arguments[0]));
      new Thread(new Worker(guard, socket)::serve).start();
    }
  }

  private void serve() {
    for (String line : (Iterable<String>) lines.lines()::iterator) {
      try {
        say(answer(line.split(" ")));
      } catch (GuardException e) {
        System.err.println(e);
        say("ERROR");
      }
    }
  }

  private void say(String line) {
    try {
      socket.getOutputStream().write((line + "\n").getBytes(UTF_8));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private String answer(String[] words) {
    switch (words[0]) {
      case "heap" -> {
        System.gc();
        return "" + (Runtime.getRuntime().totalMemory() - Runtime.getRuntime().freeMemory());
      }
      case "lock" -> {
        Duration length = ofMillis(Long.parseLong(words[2]));
        lock = guard.tryLock(words[1], length, ofMillis(100)).orElse(null);
        return lock == null ? "TAKEN" : "" + lock.fence();
      }
      case "verify" -> lock.verify();
      case "unlock" -> lock.close();
      case "invalidate" -> CACHES.get(words[1]).invalidate(words[2]);
      case "invalidate-tag" -> guard.invalidateTag(words[1] + words[2]);
      default -> {
        List<String> ids = List.of(words).subList(3, words.length);
        var outcomes = read(words[0], words[1], MODES.get(words[2]), ids);
        return outcomes.map(Worker::spell).collect(joining(" "));
      }
    }
    return "OK";
  }

  private Stream<Outcome<String>> read(
      String verb, String prefix, ReadOptions mode, List<String> ids) {
    GuardedCache<String> cache = CACHES.get(prefix);
    return switch (verb) {
      case "many" -> ids.stream().map(cache.getMany(ids, mode, this::load)::get);
      case "get" -> Stream.of(cache.get(ids.get(0), mode, id -> load(ids).get(id)));
      default ->
          Stream.of(
              cache.getTagged(ids.get(0), mode, id -> Tagged.of(load(ids).get(id), prefix + id)));
    };
  }

  private Map<String, String> load(Collection<String> ids) throws IOException {
    say("LOAD " + String.join(" ", ids));
    String reply = lines.readLine();
    if (reply.equals("FAILED")) {
      throw new IOException("the database has failed");
    }
    var rows = List.of(reply.split(" ")).iterator();
    Map<String, String> found = new HashMap<>();
    ids.forEach(id -> found.put(id, rows.next()));
    found.values().removeIf("-"::equals);
    return found;
  }

  private static String spell(Outcome<String> outcome) {
    if (outcome.status().isRefusal()) {
      return "!";
    }
    return outcome.value().map(row -> outcome.status() == Status.STALE ? "~" + row : row).orElse("-");
  }
}
