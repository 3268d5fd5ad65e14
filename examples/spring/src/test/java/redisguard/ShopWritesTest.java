package redisguard;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static redisguard.Threads.eventually;
import static redisguard.Threads.inThread;
import static redisguard.Threads.inThreads;
import static redisguard.Threads.join;

import java.sql.SQLException;
import java.util.List;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.Test;
import tools.jackson.databind.JsonNode;

class ShopWritesTest extends Deployment {
  @Test
  void cachedOrdersAndListsCostNoQuery() {
    assertCurrent(1);
    primary.resetCounts();
    for (Instance instance : both) {
      instance.get("/orders/1").json();
      instance.get("/customers/1/orders?paid=false").json();
    }
    assertEquals(0, primary.queries("orders"));
  }

  @Test
  void batchLoadsOnlyItsMissingRowsInOneQuery() {
    first.get("/orders/11").json();
    primary.resetCounts();
    final JsonNode found = second.get("/orders?ids=11,12,999999,13,14").json();
    assertEquals(1, primary.queries("orders"));
    assertEquals(3, primary.rowsRead("orders"));
    assertEquals(primary.rows("SELECT * FROM orders WHERE id BETWEEN 11 AND 14 ORDER BY 1"), found);
  }

  @Test
  void everyKindOfWriteShowsOnBothInstances() {
    long id = primary.number("SELECT max(id) + 1 FROM orders");
    assertEquals(404, second.get("/orders/" + id).status());
    assertCurrent(21);
    assertCouponCurrent("SAVE10");

    assertEquals(id, place(first, 5));
    assertCurrent(id);
    second.post("/orders/" + id + "/address?address=moved").json();
    assertCurrent(id);
    first.post("/orders/" + id + "/payment?card=visa&coupon=SAVE10").json();
    assertCurrent(id);
    assertCouponCurrent("SAVE10");
    assertEquals(450, primary.number("SELECT cents FROM charges WHERE order_id = ?", id));
  }

  @Test
  void chargeShowsEveryCommitWithNoEviction() {
    assertEquals(404, second.get("/orders/81/charge").status());
    first.post("/orders/81/payment?card=visa").json();
    eventually(
        "the charge is served from the cache",
        () -> {
          primary.resetCounts();
          assertEquals(1081, second.get("/orders/81/charge").json().get("cents").asInt());
          return primary.queries("charges") == 0;
        });
    String refund = "UPDATE charges SET cents = cents - 1 WHERE order_id = 81 RETURNING cents";
    for (int n = 0; n < 20; n++) {
      long left = primary.number(refund);
      assertEquals(left, both.get(n % 2).get("/orders/81/charge").json().get("cents").asLong());
    }
  }

  /** With no coupon nothing is evicted, so nothing tells the cache that the row was changed. */
  @Test
  void rolledBackPaymentLeavesNoTrace() {
    assertEquals(402, first.post("/orders/31/payment?card=declined").status());
    assertEquals(402, first.post("/orders/36/payment?card=declined&coupon=SAVE20").status());
    assertFalse(order(31).get("paid").asBoolean());
    assertEquals(100, primary.number("SELECT remaining FROM coupons WHERE code = 'SAVE20'"));
    assertCurrent(31);
    assertCurrent(36);
    assertCouponCurrent("SAVE20");
  }

  @Test
  void nobodySeesPaymentsBeforeTheyCommit() throws SQLException {
    assertEquals(402, payWhileOthersRead(41, "card=declined"));
    assertEquals(402, payWhileOthersRead(46, "card=declined&coupon=SAVE30"));
    assertEquals(200, payWhileOthersRead(51, "card=visa"));
    assertEquals(200, payWhileOthersRead(56, "card=visa&coupon=SAVE30"));
  }

  /** The payment is held at its last statement, after it has written and read its rows. */
  private static int payWhileOthersRead(long id, String query) throws SQLException {
    Runnable check =
        () -> {
          assertCurrent(id);
          assertCouponCurrent("SAVE30");
        };
    String path = "/orders/" + id + "/payment?" + query;
    var reply = join(primary.holdingUp("charges", () -> inThread(() -> first.post(path)), check));
    check.run();
    return reply.status();
  }

  @Test
  void paymentsAtOnceChargeOnce() throws SQLException {
    String path = "/orders/61/payment?card=visa";
    String waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted";
    List<Future<Integer>> payments =
        primary.holdingUp(
            "charges",
            () -> inThreads(8, n -> both.get(n % 2).post(path).status()),
            () ->
                eventually(
                    "a second payment has arrived",
                    () -> isWaitingIn("guard.lock") || primary.number(waiting) > 1));
    List<Integer> statuses = join(payments);
    assertEquals(1, primary.number("SELECT count(*) FROM charges WHERE order_id = 61"));
    assertEquals(List.of(200), statuses.stream().filter(it -> it != 409 && it != 503).toList());
    assertCurrent(61);
  }

  /** Each read must show the last write that was acknowledged before it began, or a later one. */
  @Test
  void readsThatRaceWithWritesAreNeverStale() {
    final int writes = 100;
    AtomicInteger written = new AtomicInteger();
    first.post("/orders/71/address?address=0").json();
    Future<?> writer =
        inThread(
            () -> {
              for (int n = 1; n <= writes; n++) {
                both.get(n % 2).post("/orders/71/address?address=" + n).json();
                written.set(n);
              }
              return null;
            });
    join(
        inThreads(
            4,
            n -> {
              String path = n < 2 ? "/orders/71" : "/customers/15/orders?paid=false";
              while (!writer.isDone()) {
                int least = written.get();
                int seen = both.get(n % 2).get(path).json().findValue("address").asInt();
                assertTrue(seen >= least, path + " showed write " + seen + " after " + least);
              }
              return null;
            }));
    join(writer);
    assertCurrent(71);
  }
}
