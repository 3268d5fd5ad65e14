package redisguard;

import static redisguard.Threads.eventually;

import java.io.IOException;
import java.nio.file.Path;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.ConcurrentLinkedDeque;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.io.TempDir;

/** Gives a test a database, and closes the servers and clients that it starts. */
abstract class Fixture {
  static final CacheOptions ORDERS = CacheOptions.prefix("order:").maxWait(Threads.PATIENCE);
  static final CacheOptions FILTERED = ORDERS.filter("orders");
  static final RebuildOptions SMALL = RebuildOptions.forCapacity(1000).withErrorRate(0.000001);

  @TempDir Path dir;
  final Database db = new Database();
  private final Deque<AutoCloseable> started = new ConcurrentLinkedDeque<>();

  @AfterEach
  void closeAll() throws Exception {
    db.resume();
    for (AutoCloseable resource : started) {
      resource.close();
    }
  }

  <T extends AutoCloseable> T closing(T resource) {
    started.push(resource);
    return resource;
  }

  Server server(String config) throws IOException {
    return closing(Server.withModule(dir, config));
  }

  static GuardBuilder patient(String url) {
    return Guard.builder(url).timeout(Threads.PATIENCE);
  }

  GuardedCache<String> cache(GuardBuilder builder, CacheOptions options) {
    return closing(builder.connect()).cache(options, Codec.STRING);
  }

  /** The outcome as text, such as "HIT one". */
  String read(GuardedCache<String> cache, String id) {
    return cache.get(id, db::load).toString();
  }

  /** The outcomes as text, such as "[HIT one, NULL]". */
  String readTagged(GuardedCache<String> cache, String... ids) {
    return cache.getManyTagged(List.of(ids), db::loadTagged).values().toString();
  }

  void awaitRead(GuardedCache<String> cache, String id, String expected) {
    eventually(id + " reads as " + expected, () -> read(cache, id).equals(expected));
  }

  /** Reads until the answer comes from the local cache. */
  void warm(GuardedCache<String> cache, String id, Server... servers) {
    Supplier<Long> reads =
        () -> Stream.of(servers).mapToLong(server -> server.calls("guard.get")).sum();
    eventually(
        id + " is kept locally",
        () -> {
          long before = reads.get();
          read(cache, id);
          return reads.get() == before;
        });
  }

  /** Repeats a read, whatever it gives, until the copy of the filter answers it. */
  static void awaitCopy(GuardedCache<?> cache, Runnable read) {
    long before = cache.counts().localRejections();
    eventually(
        "the copy answers",
        () -> {
          read.run();
          return cache.counts().localRejections() > before;
        });
  }

  static List<String> ids(int from, int to) {
    return IntStream.range(from, to).mapToObj(id -> "" + id).toList();
  }

  Rebuild rebuild(GuardedCache<String> cache) {
    return cache.rebuildFilter(SMALL, () -> db.rows.keySet().stream());
  }
}
