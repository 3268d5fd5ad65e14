package redisguard;

import static redisguard.Threads.eventually;

import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Collectors;

/** A table that counts its queries and can hold them up. */
final class Database {
  final Map<String, String> rows =
      new ConcurrentHashMap<>(Map.of("1", "one", "2", "two", "3", "three"));
  final AtomicInteger queries = new AtomicInteger();
  volatile Exception failure;
  private volatile CountDownLatch gate = new CountDownLatch(0);

  /** Reads the row first, so that a query that is held up returns an old value. */
  String load(String id) throws Exception {
    return loadMany(List.of(id)).get(id);
  }

  Map<String, String> loadMany(List<String> ids) throws Exception {
    final Map<String, String> found =
        ids.stream().filter(rows::containsKey).collect(Collectors.toMap(id -> id, rows::get));
    CountDownLatch held = gate;
    queries.incrementAndGet();
    held.await();
    if (failure != null) {
      throw failure;
    }
    return found;
  }

  /** Tags row n, found or not, with "row:n" and "all". */
  Map<String, Tagged<String>> loadTagged(List<String> ids) throws Exception {
    Map<String, String> found = loadMany(ids);
    return ids.stream()
        .collect(Collectors.toMap(id -> id, id -> Tagged.of(found.get(id), "row:" + id, "all")));
  }

  void hold() {
    gate = new CountDownLatch(1);
  }

  void resume() {
    gate.countDown();
  }

  void awaitQueries(int count) {
    eventually("the database has had " + count + " queries", () -> queries.get() == count);
  }
}
