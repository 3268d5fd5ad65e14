package redisguard;

import static java.time.Duration.ofMillis;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static redisguard.Threads.eventually;

import io.r2dbc.spi.ConnectionFactories;
import io.r2dbc.spi.ConnectionFactory;
import java.util.List;
import java.util.UUID;
import java.util.function.Function;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.springframework.cache.annotation.CacheEvict;
import org.springframework.cache.annotation.CachePut;
import org.springframework.cache.annotation.Cacheable;
import org.springframework.r2dbc.connection.R2dbcTransactionManager;
import org.springframework.r2dbc.core.DatabaseClient;
import org.springframework.transaction.reactive.TransactionalOperator;
import reactor.core.publisher.Flux;
import reactor.core.publisher.Mono;
import reactor.core.scheduler.Schedulers;
import redisguard.boot.CacheTags;
import redisguard.boot.EvictTags;

class ReactiveTransactionTest extends Application {
  private final ConnectionFactory connections =
      ConnectionFactories.get("r2dbc:h2:mem:///" + UUID.randomUUID() + ";DB_CLOSE_DELAY=-1");
  private final DatabaseClient sql = DatabaseClient.create(connections);
  private final TransactionalOperator transactions =
      TransactionalOperator.create(new R2dbcTransactionManager(connections));
  private Rows rows;

  static class Rows {
    @Cacheable(cacheNames = "row", key = "1")
    @CacheTags("'rows'")
    public Mono<String> find(Mono<String> query) {
      return query;
    }

    @CacheEvict(cacheNames = "row", key = "1")
    public Mono<Void> evict(Mono<Void> update) {
      return update;
    }

    @CacheEvict(cacheNames = "row", key = "1", beforeInvocation = true)
    public Flux<Void> evictFirst(Mono<Void> update) {
      return update.flux();
    }

    @EvictTags("'rows'")
    public Mono<Void> evictTag(Mono<Void> update) {
      return update;
    }

    @CachePut(cacheNames = "row", key = "1")
    public Mono<String> put(Mono<Void> update) {
      return update.thenReturn("never stored");
    }
  }

  @BeforeEach
  void begin() {
    rows = start(List.of(Rows.class), "redis-guard.defaults.settle=1ms").getBean(Rows.class);
    sql.sql("CREATE TABLE one AS SELECT CAST('old' AS VARCHAR) AS body").then().block();
  }

  private String find() {
    var query = sql.sql("SELECT body FROM one").map(row -> row.get(0, String.class)).one();
    return rows.find(query).block();
  }

  private Mono<Void> update(String body) {
    return sql.sql("UPDATE one SET body = :body").bind("body", body).then();
  }

  @Test
  void evictionWaitsForTheCommit() {
    List<Function<Mono<Void>, Mono<?>>> writes =
        List.of(rows::evict, it -> rows.evictFirst(it).then(), rows::evictTag, rows::put);
    for (var write : writes) {
      String body = "new " + writes.indexOf(write);
      Mono<String> othersRead =
          Mono.delay(ofMillis(50), Schedulers.boundedElastic()).map(tick -> find());
      String seen = transactions.transactional(write.apply(update(body)).then(othersRead)).block();
      assertNotEquals(body, seen);
      assertEquals(body, find());
    }
  }

  @Test
  void subscriberThatGivesUpAfterTheUpdateStillEvicts() {
    assertEquals("old", find());
    rows.evict(update("new").then(Mono.never())).subscribe().dispose();
    eventually("it is evicted", () -> find().equals("new"));
  }
}
