package redisguard;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static redisguard.Threads.eventually;
import static redisguard.Threads.join;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.IntStream;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import tools.jackson.databind.JsonNode;

/**
 * Redis, PostgreSQL with a replica, a follower and two instances, started once. Their logs are in
 * target/logs. Each test has orders of its own: customer n starts with 5n - 4 to 5n.
 */
abstract class Deployment {
  private static final AtomicLong BOGUS_IDS = new AtomicLong(1_000_000);

  static Server redis;
  static Postgres primary;
  static Postgres replica;
  static Instance first;
  static Instance second;
  static List<Instance> both;

  @BeforeAll
  static void start() throws IOException {
    if (redis != null) {
      return;
    }
    Path logs = Files.createDirectories(Path.of("target", "logs").toAbsolutePath());
    redis = Server.withModule(logs, "");
    primary = Postgres.primary(logs);
    replica = primary.replica(logs);
    Map<String, String> environment =
        Map.of(
            "REDIS_URL", redis.url(),
            "PRIMARY", primary.address(),
            "REPLICA", replica.address(),
            "PGPASSWORD", Postgres.PASSWORD);
    first = new Instance(logs.resolve("first.log"), environment);
    second = new Instance(logs.resolve("second.log"), environment);
    both = List.of(first, second);
    first.awaitStart();
    second.awaitStart();
    String follow = "postgres://shop@%s/postgres --url %s --table charges --id order_id";
    String arguments = follow.formatted(primary.address(), redis.url());
    Child.follower(
        logs.resolve("follower.log"),
        environment,
        (arguments + " --prefix guard:charges:").split(" "));
  }

  @BeforeEach
  void awaitCalm() {
    awaitFilter();
    primary.resetCounts();
  }

  /** Until no write is pending and both instances' reads are gated. */
  static void awaitFilter() {
    String absent = "reads?tag=outcome:absent";
    for (Instance instance : both) {
      eventually("no write is pending", () -> instance.metric("writes.pending") == 0);
      long before = instance.metric(absent);
      eventually(
          "the filter turns an id away",
          () -> instance.get(bogusOrder()).status() == 404 && instance.metric(absent) > before);
    }
  }

  /** Whether a client is blocked in this command. The follower is always blocked in another. */
  static boolean isWaitingIn(String command) {
    return redis.call("CLIENT LIST").matches("(?is).* flags=b [^\n]* cmd=" + command + " .*");
  }

  static String bogusOrder() {
    return "/orders/" + BOGUS_IDS.incrementAndGet();
  }

  static JsonNode order(long id) {
    return primary.rows("SELECT * FROM orders WHERE id = ?", id).required(0);
  }

  static long place(Instance instance, long customer) {
    String path = "/customers/" + customer + "/orders?cents=500&address=new";
    return instance.post(path).json().get("id").asLong();
  }

  /** The order by itself, in a batch and in its customer's lists, is as the database has it. */
  static void assertCurrent(Instance instance, long id) {
    JsonNode row = order(id);
    assertEquals(row, instance.get("/orders/" + id).json());
    assertEquals(row, instance.get("/orders?ids=" + id).json().get(0));
    long customer = row.get("customer").asLong();
    String list = "SELECT * FROM orders WHERE customer = ? AND paid = ? ORDER BY id";
    for (boolean paid : List.of(false, true)) {
      assertEquals(
          primary.rows(list, customer, paid),
          instance.get("/customers/" + customer + "/orders?paid=" + paid).json());
    }
  }

  static void assertCurrent(long id) {
    both.forEach(instance -> assertCurrent(instance, id));
  }

  static void assertCouponCurrent(String code) {
    JsonNode row = primary.rows("SELECT * FROM coupons WHERE code = ?", code).required(0);
    both.forEach(instance -> assertEquals(row, instance.get("/coupons/" + code).json()));
  }

  /** Sends the requests from several threads, half to each instance. Keeps their order. */
  static List<Instance.Reply> getAll(List<String> paths) throws InterruptedException {
    ExecutorService threads = Executors.newFixedThreadPool(8);
    try {
      return join(
          threads.invokeAll(
              IntStream.range(0, paths.size())
                  .<Callable<Instance.Reply>>mapToObj(n -> () -> both.get(n % 2).get(paths.get(n)))
                  .toList()));
    } finally {
      threads.shutdownNow();
    }
  }
}
