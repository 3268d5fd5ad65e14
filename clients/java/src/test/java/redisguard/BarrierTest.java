package redisguard;

import static java.time.Duration.ZERO;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static redisguard.Threads.PATIENCE;
import static redisguard.Threads.inThread;
import static redisguard.Threads.join;
import static redisguard.Threads.parked;

import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.logging.Handler;
import java.util.logging.LogRecord;
import java.util.logging.Logger;
import org.junit.jupiter.api.Test;

/** What the shared scenarios cannot say of barriers. */
class BarrierTest extends OneServer {
  private static final CacheOptions CONSISTENT = ORDERS.maxStaleness(ZERO);

  @Test
  void interruptedReaderFailsNobodyElse() {
    final ScriptedFeed feed = ScriptedFeed.open(redis);
    var orders = cache(client().confirmWait(PATIENCE), CONSISTENT);
    var first = inThread(() -> read(orders, "1"));
    redis.awaitBlocked(1);
    var later = parked(2, index -> read(orders, "" + (index + 2)), "pass");
    first.cancel(true);
    later.get(0).cancel(true);
    feed.endRound();
    assertEquals("LOADED three", feed.behind(() -> join(later.get(1))));
    assertEquals(0, orders.counts().unconfirmed());
  }

  @Test
  void barrierNeedsNoWaitingConnection() {
    final ScriptedFeed feed = ScriptedFeed.open(redis);
    var orders = cache(client().confirmWait(PATIENCE).waitingConnections(1), ORDERS);
    takeLease("1", "1m");
    final var waiter = inThread(() -> read(orders, "1"));
    redis.awaitBlocked(1);
    ReadOptions consistent = ReadOptions.DEFAULT.withMaxStaleness(ZERO);
    var read = inThread(() -> orders.get("2", consistent, db::load));
    redis.awaitBlocked(2);
    feed.endRound();
    assertEquals("LOADED two", join(read).toString());
    waiter.cancel(true);
  }

  @Test
  void closingEndsEveryWait() {
    ScriptedFeed.open(redis);
    Guard guard = closing(client().confirmWait(PATIENCE).connect());
    var orders = guard.cache(CONSISTENT, Codec.STRING);
    var first = inThread(() -> read(orders, "1"));
    redis.awaitBlocked(1);
    var later = parked(1, index -> read(orders, "2"), "pass").get(0);
    guard.close();
    for (var read : List.of(first, later)) {
      try {
        assertTrue(join(read).startsWith("LOADED"));
      } catch (IllegalStateException e) {
        assertEquals("this Guard is closed", e.getMessage());
      }
    }
  }

  @Test
  void lastingCauseIsLoggedOnce() {
    List<String> logged = recordLog();
    redis.call("ACL SETUSER app on >secret ~* +@all -guard.await");
    var unfollowed = cache(CacheOptions.prefix("unfollowed:").maxStaleness(ZERO));
    var denied =
        cache(
            patient("redis://app:secret@127.0.0.1:" + redis.port),
            CacheOptions.prefix("denied:").maxStaleness(ZERO));
    for (int round = 0; round < 3; round++) {
      assertEquals("LOADED one", read(unfollowed, "1"));
      assertEquals("LOADED one", read(denied, "1"));
    }
    for (String text : List.of(".*unfollowed:.*no follower.*", ".*denied:.*NOPERM.*")) {
      assertEquals(1, logged.stream().filter(line -> line.matches(text)).count(), text);
    }
  }

  @Test
  void badMaxStalenessIsRefused() {
    var negative = ZERO.minusMillis(1);
    assertThrows(IllegalArgumentException.class, () -> ORDERS.maxStaleness(negative));
    assertThrows(
        IllegalArgumentException.class, () -> ReadOptions.FRESH.withMaxStaleness(negative));
  }

  private List<String> recordLog() {
    List<String> lines = new CopyOnWriteArrayList<>();
    Logger log = Logger.getLogger("redisguard");
    Handler handler =
        new Handler() {
          @Override
          public void publish(LogRecord line) {
            lines.add(String.valueOf(line.getMessage()));
          }

          @Override
          public void flush() {}

          @Override
          public void close() {}
        };
    log.addHandler(handler);
    closing(() -> log.removeHandler(handler));
    return lines;
  }
}
