package redisguard;

import static java.util.stream.Collectors.toSet;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static redisguard.Threads.eventually;
import static redisguard.Threads.inThreads;
import static redisguard.Threads.join;

import java.sql.SQLException;
import java.util.List;
import java.util.Set;
import java.util.function.IntFunction;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import tools.jackson.databind.JsonNode;

class ShopCrowdsTest extends Deployment {
  private static final int FLOOD = 1500;
  private static final int REAL = 30;
  private static final int GAP = FLOOD / REAL + 1;

  @Test
  void filterStopsFloodOfBogusOrders() throws InterruptedException {
    List<Instance.Reply> real = flood(n -> bogusOrder(), n -> "/orders/" + (1000 + n));
    long queries = primary.queries("orders") - REAL;
    System.out.printf("%d bogus orders: %d queries%n", FLOOD, queries);
    assertTrue(queries >= 0 && queries <= FLOOD / 50, queries + " queries");
    for (int n = 0; n < REAL; n++) {
      assertEquals(order(1000 + n), real.get(n).json());
    }
  }

  @Test
  void probeSendsFloodOfGuessedCouponsToReplica() throws InterruptedException {
    assertEquals(1, replica.number("SELECT count(*) FROM pg_stat_wal_receiver"));
    eventually(
        "the replica has the coupons",
        () -> replica.number("SELECT count(*) FROM pg_tables WHERE tablename = 'coupons'") == 1);
    eventually("and their rows", () -> replica.number("SELECT count(*) FROM coupons") == 50);
    replica.resetCounts();

    final List<Instance.Reply> real =
        flood(n -> "/coupons/GUESS" + n, n -> "/coupons/SAVE" + (n + 1));
    long onPrimary = primary.queries("coupons");
    long onReplica = replica.queries("coupons");
    System.out.printf("%d guesses: primary %d, replica %d%n", FLOOD, onPrimary, onReplica);
    assertTrue(onPrimary + onReplica >= FLOOD, "each guess must be counted somewhere");
    assertTrue(onPrimary <= FLOOD / 10, onPrimary + " queries on the primary");
    for (int n = 0; n < REAL; n++) {
      assertEquals(n + 1, real.get(n).json().get("percent").asInt());
    }
  }

  /** Spreads real requests among bogus ones, which must all be 404. Returns the real replies. */
  private static List<Instance.Reply> flood(IntFunction<String> bogus, IntFunction<String> real)
      throws InterruptedException {
    List<Instance.Reply> replies =
        getAll(
            IntStream.range(0, FLOOD + REAL)
                .mapToObj(n -> n % GAP == 0 ? real.apply(n / GAP) : bogus.apply(n))
                .toList());
    IntStream.range(0, FLOOD + REAL)
        .filter(n -> n % GAP != 0)
        .forEach(n -> assertEquals(404, replies.get(n).status()));
    return IntStream.range(0, REAL).mapToObj(n -> replies.get(n * GAP)).toList();
  }

  @Test
  void stampedeCostsOneQuery() throws SQLException {
    List<Instance.Reply> replies =
        join(
            primary.holdingUp(
                "orders",
                () -> inThreads(64, n -> both.get(n % 2).get("/orders/2001")),
                // One instance is loading, and the other waits for it in Redis.
                () -> eventually("a reader waits", () -> isWaitingIn("guard.get"))));
    assertEquals(1, primary.queries("orders"));
    JsonNode row = order(2001);
    replies.forEach(reply -> assertEquals(row, reply.json()));
  }

  @Test
  void refusedReadIsUnavailableAndNeverNotFound() throws InterruptedException {
    redis.call("CONFIG SET guard.policies {\"guard:orders:\":{\"node_loads_per_second\":1}}");
    List<Instance.Reply> replies;
    try {
      replies = getAll(IntStream.range(3000, 3100).mapToObj(id -> "/orders/" + id).toList());
    } finally {
      redis.call("CONFIG SET guard.policies {}");
    }
    assertEquals(Set.of(200, 503), replies.stream().map(Instance.Reply::status).collect(toSet()));
    replies.forEach(reply -> assertEquals(reply.status() == 503, reply.retryAfter().isPresent()));
  }
}
