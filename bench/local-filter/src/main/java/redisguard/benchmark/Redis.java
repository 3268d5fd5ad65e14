package redisguard.benchmark;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.lettuce.core.RedisClient;
import io.lettuce.core.api.StatefulRedisConnection;
import io.lettuce.core.codec.ByteArrayCodec;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.regex.Pattern;
import redisguard.CacheOptions;
import redisguard.Guard;
import redisguard.GuardedCache;
import redisguard.commands.Sync;
import redisguard.connection.Deadline;
import redisguard.connection.Request;
import redisguard.localfilter.FilterBits;

/** The benchmark's server. Its filters hold the numbers from 0, and every other id is bogus. */
final class Redis implements AutoCloseable {
  private static final int BATCH = 10_000;
  private static final int BATCHES_IN_FLIGHT = 4;
  private static final int LOG_LENGTH = 10_000_000;
  private static final Duration PATIENCE = Duration.ofMinutes(1);
  private static final Pattern CALLS = Pattern.compile("(?i)cmdstat_guard\\.\\w+:calls=(\\d+)");

  private final String url;
  private final RedisClient client;
  private final StatefulRedisConnection<byte[], byte[]> connection;

  Redis(String url) {
    this.url = url;
    client = RedisClient.create(url);
    connection = client.connect(ByteArrayCodec.INSTANCE);
  }

  Guard connect() {
    return Guard.builder(url).timeout(PATIENCE).connect();
  }

  static CacheOptions options(String filter) {
    return CacheOptions.prefix(filter + ":").filter(filter).ttl(Duration.ofHours(1));
  }

  /** Reads a real row, which asks for the copy, until the cache has it. */
  static void awaitCopy(GuardedCache<String> cache) throws InterruptedException {
    Deadline deadline = Deadline.after(PATIENCE);
    while (cache.counts().copyAge().isEmpty()) {
      if (deadline.hasPassed()) {
        throw new IllegalStateException("the filter was not copied in " + PATIENCE);
      }
      cache.get("0", id -> "row");
      Thread.sleep(1);
    }
  }

  void buildFilter(String filter, long ids) {
    System.err.println("Loading " + ids + " ids");
    call(Request.guard("BFRESERVE", filter).add("0.01").add(ids).option("TOKEN", "t"));
    Queue<CompletableFuture<?>> loads = new ArrayDeque<>();
    for (long from = 0; from < ids; from += BATCH) {
      Request load = Request.guard("BFLOAD", filter).add("t");
      for (long id = from; id < Math.min(ids, from + BATCH); id++) {
        load.add(id);
      }
      loads.add(load.sendOn(connection));
      if (loads.size() > BATCHES_IN_FLIGHT) {
        loads.remove().join();
      }
    }
    loads.forEach(CompletableFuture::join);
    call(Request.guard("BFCOMMIT", filter).add("t"));
  }

  /** The bits that a cache would hold. */
  FilterBits copy(String filter) {
    Sync sync = new Sync(call(Sync.request(filter, Sync.FIRST_CURSOR, Integer.MAX_VALUE, filter)));
    FilterBits bits = new FilterBits(sync.seed());
    while (!sync.state().equals("current")) {
      sync = new Sync(call(Sync.request(filter, sync.cursor(), Integer.MAX_VALUE, filter)));
      bits.apply(sync);
    }
    return bits;
  }

  /** Of the module, so far. */
  long commands() {
    return CALLS
        .matcher(Request.text(call(new Request("INFO").add("commandstats"))))
        .results()
        .mapToLong(found -> Long.parseLong(found.group(1)))
        .sum();
  }

  long pid() {
    String info = connection.sync().info("server");
    return Long.parseLong(info.split("process_id:")[1].lines().findFirst().orElseThrow());
  }

  void plainGet() {
    connection.sync().get(new byte[] {'k'});
  }

  void logEveryCommand() {
    connection.sync().configSet("slowlog-max-len", Integer.toString(LOG_LENGTH));
    connection.sync().configSet("slowlog-log-slower-than", "0");
    connection.sync().slowlogReset();
  }

  /** How long each logged call of that command took the server. */
  long[] loggedMicros(String command) {
    byte[] name = command.getBytes(UTF_8);
    // An entry is its number, its time, its duration and its arguments.
    return connection.sync().slowlogGet(LOG_LENGTH).stream()
        .map(entry -> (List<?>) entry)
        .filter(entry -> Arrays.equals((byte[]) ((List<?>) entry.get(3)).get(0), name))
        .mapToLong(entry -> (Long) entry.get(2))
        .toArray();
  }

  private List<Object> call(Request request) {
    return request.sendOn(connection).join();
  }

  @Override
  public void close() {
    client.shutdown();
  }
}
