package redisguard;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static redisguard.Threads.inThreads;
import static redisguard.Threads.join;

import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.junit.jupiter.api.Test;
import org.springframework.cache.annotation.CacheEvict;
import org.springframework.cache.annotation.CachePut;
import org.springframework.cache.annotation.Cacheable;
import reactor.core.publisher.Mono;

/** A put stores its row, unless that could hide a newer one. */
class PutsTest extends Application {
  record Row(int id, String body) {}

  static class Rows {
    @Cacheable(cacheNames = "row", key = "#id")
    public Row find(int id, Supplier<Row> load) {
      return load.get();
    }

    @CachePut(cacheNames = "row", key = "#result.id")
    public Row save(Supplier<Row> write) {
      return write.get();
    }

    @CachePut(cacheNames = "row", key = "#result.id")
    public Mono<Row> saveLater(Supplier<Row> write) {
      return Mono.fromSupplier(write);
    }

    @CacheEvict("row")
    public void evict(int id) {}
  }

  private static void assertNeverCross(Rows one, Rows other) {
    List<Consumer<Supplier<Row>>> saves = List.of(one::save, it -> one.saveLater(it).block());
    for (Consumer<Supplier<Row>> save : saves) {
      for (Runnable later :
          List.<Runnable>of(() -> other.save(() -> new Row(1, "later")), () -> other.evict(1))) {
        save.accept(
            () -> {
              later.run();
              return new Row(1, "earlier");
            });
        assertEquals("later", other.find(1, () -> new Row(1, "later")).body);
      }
      save.accept(
          () -> {
            other.save(() -> new Row(2, "unrelated"));
            return new Row(1, "alone");
          });
      assertEquals("alone", other.find(1, Application::unused).body);
    }
  }

  @Test
  void onOneServer() {
    Rows one = start(List.of(Rows.class)).getBean(Rows.class);
    assertNeverCross(one, start(List.of(Rows.class)).getBean(Rows.class));
  }

  @Test
  void inClusterWithFilter() throws Exception {
    Topology cluster = closing(new Topology(dir, "cluster"));
    Rows rows =
        start(
                List.of(Rows.class),
                "spring.data.redis.cluster.nodes=127.0.0.1:" + cluster.primaries.get(0).port,
                "redis-guard.caches.row.filter=rows")
            .getBean(Rows.class);
    assertNeverCross(rows, rows);
    for (int id : List.of(3, 4, 5, 6, 7, 8)) {
      rows.save(() -> new Row(id, "put"));
      assertEquals("put", rows.find(id, Application::unused).body);
    }
  }

  @Test
  void inMemory() {
    Rows rows = start(List.of(Rows.class), "redis-guard.in-memory=true").getBean(Rows.class);
    assertNeverCross(rows, rows);
  }

  @Test
  void racingWritersLeaveTheLastCommitOrNothing() {
    Rows rows = start(List.of(Rows.class)).getBean(Rows.class);
    for (int round = 0; round < 300; round++) {
      int id = round;
      AtomicInteger commits = new AtomicInteger();
      join(inThreads(4, n -> rows.save(() -> new Row(id, "" + commits.incrementAndGet()))));
      assertEquals("4", rows.find(id, () -> new Row(id, "4")).body);
    }
  }
}
