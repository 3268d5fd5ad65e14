package redisguard;

import static java.time.Duration.ofMillis;
import static java.time.Duration.ofMinutes;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.springframework.transaction.TransactionDefinition.PROPAGATION_NESTED;
import static org.springframework.transaction.TransactionDefinition.PROPAGATION_REQUIRES_NEW;
import static redisguard.Threads.eventually;
import static redisguard.Threads.inThread;
import static redisguard.Threads.join;

import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.BiConsumer;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.springframework.cache.annotation.CacheEvict;
import org.springframework.cache.annotation.CachePut;
import org.springframework.cache.annotation.Cacheable;
import org.springframework.context.ApplicationContext;
import org.springframework.core.Ordered;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.datasource.DataSourceTransactionManager;
import org.springframework.jdbc.datasource.DriverManagerDataSource;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.TransactionStatus;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;
import org.springframework.transaction.support.TransactionTemplate;

/** No uncommitted row reaches another caller, and no old snapshot outlives the settle window. */
abstract class TransactionRules extends Application {
  static final Duration LONG = ofMinutes(5);
  static final Duration SHORT = ofMillis(300);

  Orders orders;
  JdbcTemplate sql;
  private PlatformTransactionManager transactions;

  static class Orders {
    static final ThreadLocal<AtomicInteger> QUERIES = ThreadLocal.withInitial(AtomicInteger::new);

    private final JdbcTemplate sql;

    Orders(JdbcTemplate sql) {
      this.sql = sql;
    }

    @Cacheable(cacheNames = "order", sync = true)
    public String find(int id) {
      QUERIES.get().incrementAndGet();
      return sql.queryForList("SELECT body FROM orders WHERE id = ?", String.class, id).stream()
          .findFirst()
          .orElse(null);
    }

    @Cacheable("order")
    public String findWithoutSync(int id) {
      return find(id);
    }

    @CacheEvict(cacheNames = "order", key = "#id")
    public void save(int id, String body) {
      sql.update("MERGE INTO orders VALUES (?, ?)", id, body);
    }

    @CacheEvict(cacheNames = "order", key = "#id", beforeInvocation = true)
    public void evictThenSave(int id, String body) {
      save(id, body);
    }

    @CacheEvict(cacheNames = "order", allEntries = true)
    public void saveAndClear(int id, String body) {
      save(id, body);
    }

    @CachePut(cacheNames = "order", key = "#id")
    public String put(int id, String body) {
      save(id, body);
      return body;
    }
  }

  /** The cache "order" has the prefix "order:", the filter "orders" and this settle window. */
  abstract ApplicationContext startWith(Duration settle);

  private void begin(Duration settle) {
    ApplicationContext context = startWith(settle);
    orders = context.getBean(Orders.class);
    sql = context.getBean(JdbcTemplate.class);
    transactions = context.getBean(PlatformTransactionManager.class);
    sql.execute("CREATE TABLE orders (id INT PRIMARY KEY, body VARCHAR)");
    sql.execute("INSERT INTO orders VALUES (1, 'old'), (2, 'old'), (3, 'old')");
  }

  private void inTransaction(Consumer<TransactionTemplate> set, Consumer<TransactionStatus> work) {
    TransactionTemplate template = new TransactionTemplate(transactions);
    set.accept(template);
    template.executeWithoutResult(work);
  }

  private void committing(Runnable work) {
    inTransaction(usual -> {}, status -> work.run());
  }

  private void rollingBack(int propagation, Runnable work) {
    inTransaction(
        template -> template.setPropagationBehavior(propagation),
        status -> {
          work.run();
          status.setRollbackOnly();
        });
  }

  private static <T> T elsewhere(Callable<T> work) {
    return join(inThread(work));
  }

  private void writeUnannounced(String body) {
    sql.update("UPDATE orders SET body = ? WHERE id = 1", body);
  }

  private boolean isCached(int id) {
    int before = Orders.QUERIES.get().get();
    orders.find(id);
    return Orders.QUERIES.get().get() == before;
  }

  private static void hook(int order, Runnable afterCommit) {
    TransactionSynchronizationManager.registerSynchronization(
        new TransactionSynchronization() {
          @Override
          public int getOrder() {
            return order;
          }

          @Override
          public void afterCommit() {
            afterCommit.run();
          }
        });
  }

  @Test
  void absentIsConfirmedInTransactionThatWrites() {
    begin(LONG);
    redis.call("GUARD.BFRESERVE orders 0.000001 100 TOKEN t");
    redis.call("GUARD.BFCOMMIT orders t");
    redis.call("GUARD.BFMARK orders 1 TRUST 36500d");
    committing(() -> assertEquals("old", orders.find(1)));
  }

  @Test
  void transactionReadsWhatItWroteAndNobodyElseDoes() {
    begin(LONG);
    List<BiConsumer<Integer, String>> writes =
        List.of(orders::save, orders::evictThenSave, orders::saveAndClear, orders::put);
    for (var write : writes) {
      assertEquals("old", orders.find(1));
      rollingBack(
          PROPAGATION_REQUIRES_NEW,
          () -> {
            write.accept(1, "new");
            assertEquals(List.of("new", "new"), List.of(orders.find(1), orders.findWithoutSync(1)));
            assertEquals("old", elsewhere(() -> orders.find(1)));
          });
      assertEquals("old", orders.find(1));
    }
    for (var write : writes) {
      String body = "new " + writes.indexOf(write);
      committing(
          () -> {
            write.accept(1, body);
            assertNotEquals(body, elsewhere(() -> orders.find(1)));
          });
      assertEquals(body, orders.find(1));
    }
  }

  @Test
  void transactionFindsItsInsertPastTheFilter() {
    begin(LONG);
    redis.call("GUARD.BFRESERVE orders 0.000001 100 TOKEN t");
    redis.call("GUARD.BFCOMMIT orders t");
    committing(
        () -> {
          assertNull(orders.find(9));
          orders.save(9, "new");
          assertEquals("new", orders.find(9));
        });
    assertEquals("new", orders.find(9));
  }

  @Test
  void rowReadBeforeAnyEvictionIsNeitherSharedNorWaitedFor() {
    begin(LONG);
    rollingBack(
        PROPAGATION_REQUIRES_NEW,
        () -> {
          writeUnannounced("new");
          assertEquals(List.of("new", "new"), List.of(orders.find(1), orders.findWithoutSync(1)));
          assertEquals("old", elsewhere(() -> orders.find(1)));
        });
    assertEquals("old", orders.find(1));
  }

  @Test
  void loadIsStoredWithTheCommitUnlessItsRowChanged() {
    begin(LONG);
    committing(
        () -> {
          orders.find(1);
          orders.find(2);
          assertNotEquals("HIT", redis.call("GUARD.GET_RO order:1", 0));
          elsewhere(Executors.callable(() -> orders.save(2, "new")));
        });
    assertTrue(isCached(1));
    assertEquals("new", orders.find(2));
  }

  @Test
  void rowFromBeforeRollbackToSavepointIsNotStored() {
    begin(LONG);
    committing(
        () -> {
          var status = transactions.getTransaction(null);
          Object savepoint = status.createSavepoint();
          writeUnannounced("new");
          assertEquals("new", orders.find(1));
          status.rollbackToSavepoint(savepoint);
        });
    assertEquals("old", orders.find(1));
  }

  @Test
  void rowOfInnerTransactionThatRolledBackIsNotStored() {
    begin(LONG);
    for (int propagation : List.of(PROPAGATION_NESTED, PROPAGATION_REQUIRES_NEW)) {
      redis.call("FLUSHALL");
      committing(
          () ->
              rollingBack(
                  propagation,
                  () -> {
                    writeUnannounced("new");
                    assertEquals("new", orders.find(1));
                  }));
      assertEquals("old", orders.find(1));
      committing(() -> rollingBack(propagation, () -> orders.put(2, "new")));
      assertEquals("old", orders.find(2));
    }
  }

  @Test
  void writeFromTransactionOfAnotherDatabaseWaitsForTheOuterCommit() {
    begin(SHORT);
    var other = new DataSourceTransactionManager(new DriverManagerDataSource("jdbc:h2:mem:"));
    committing(
        () -> {
          new TransactionTemplate(other).executeWithoutResult(status -> orders.save(1, "new"));
          assertEquals("new", orders.find(1));
          eventually(
              "the old row is cached for good",
              () ->
                  elsewhere(() -> orders.find(1)).equals("old")
                      && redis.call("TYPE order:1").equals("string"));
        });
    assertEquals("new", orders.find(1));
  }

  @Test
  void uncommittedRowOfAnotherIsNotStored() {
    begin(LONG);
    rollingBack(
        PROPAGATION_REQUIRES_NEW,
        () -> {
          writeUnannounced("new");
          Runnable dirtyRead =
              () ->
                  inTransaction(
                      template -> {
                        template.setReadOnly(true);
                        template.setIsolationLevelName("ISOLATION_READ_UNCOMMITTED");
                      },
                      status -> assertEquals("new", orders.find(1)));
          elsewhere(Executors.callable(dirtyRead));
        });
    assertEquals("old", orders.find(1));
  }

  @Test
  void oldSnapshotDoesNotOutliveTheSettleWindow() throws Exception {
    begin(SHORT);
    int round = 0;
    for (BiConsumer<Integer, String> write :
        List.<BiConsumer<Integer, String>>of(orders::save, orders::saveAndClear)) {
      for (boolean isReadOnly : List.of(true, false)) {
        for (Duration delay : List.of(Duration.ZERO, SHORT.multipliedBy(2))) {
          String body = "new " + ++round;
          Function<Integer, String> find = round % 3 == 0 ? orders::findWithoutSync : orders::find;
          inTransaction(
              template -> {
                template.setReadOnly(isReadOnly);
                template.setIsolationLevelName("ISOLATION_REPEATABLE_READ");
              },
              status -> {
                sql.queryForList("SELECT * FROM orders");
                elsewhere(
                    () -> {
                      write.accept(1, body);
                      Thread.sleep(delay.toMillis());
                      return null;
                    });
                assertNotEquals(body, find.apply(1));
              });
          eventually("the old row is gone", () -> body.equals(orders.find(1)));
        }
      }
    }
  }

  @Test
  void youngReadOnlyTransactionFillsAtOnce() {
    begin(LONG);
    inTransaction(
        template -> template.setReadOnly(true),
        status -> {
          orders.find(1);
          assertTrue(elsewhere(() -> isCached(1)));
        });
  }

  @Test
  void evictionsRunWhateverOtherHooksDo() {
    begin(LONG);
    List.of(1, 2, 3).forEach(orders::find);
    committing(
        () -> {
          writeUnannounced("new");
          hook(0, () -> orders.evictThenSave(1, "new"));
          sql.update("UPDATE orders SET body = 'new' WHERE id = 2");
          hook(0, () -> orders.save(2, "new"));
        });
    assertThrows(
        IllegalStateException.class,
        () ->
            committing(
                () -> {
                  hook(
                      Ordered.HIGHEST_PRECEDENCE,
                      () -> Optional.empty().orElseThrow(IllegalStateException::new));
                  orders.save(3, "new");
                }));
    assertEquals(List.of("new", "new", "new"), Stream.of(1, 2, 3).map(orders::find).toList());
  }

  @Test
  void commitSucceedsWhileRedisIsDownAndItsEvictionsFollow() throws Exception {
    begin(LONG);
    redis.call("GUARD.BFRESERVE orders 0.000001 100 TOKEN t");
    redis.call("GUARD.BFLOAD orders t 1 2 3");
    redis.call("GUARD.BFCOMMIT orders t");
    List.of(1, 2).forEach(orders::find);
    redis.call("SAVE");
    redis.kill();
    AtomicBoolean hookRan = new AtomicBoolean();
    committing(
        () -> {
          List.of(1, 2, 9).forEach(id -> orders.save(id, "new"));
          hook(0, () -> hookRan.set(true));
        });
    assertTrue(hookRan.get());
    redis.start();
    for (int id : List.of(1, 2, 9)) {
      eventually(
          "the new row is cached",
          () -> {
            assertEquals("new", orders.find(id));
            return isCached(id);
          });
    }
  }
}
