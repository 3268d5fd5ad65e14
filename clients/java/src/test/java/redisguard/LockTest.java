package redisguard;

import static java.time.Duration.ofMillis;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static redisguard.Threads.eventually;
import static redisguard.Threads.inThreads;
import static redisguard.Threads.join;

import java.time.Duration;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.Test;

class LockTest extends OneServer {
  private static final Duration HOUR = Duration.ofHours(1);

  @Test
  void oneHolderAtOnceEvenWithFewConnections() {
    var guards =
        List.of(closing(client().waitingConnections(2).connect()), closing(client().connect()));
    AtomicInteger inside = new AtomicInteger();
    var seen =
        join(
            inThreads(
                30,
                index -> {
                  try (GuardLock lock =
                      guards.get(index % 2).lock("lock:a", HOUR, Threads.PATIENCE)) {
                    inside.incrementAndGet();
                    Thread.sleep(2);
                    return lock.isHeld() ? inside.getAndDecrement() : 0;
                  }
                }));
    assertEquals(Collections.nCopies(30, 1), seen);
    assertEquals("0", redis.call("EXISTS lock:a"));
  }

  /** Sent again, a release that had run would report its lock as lost. */
  @Test
  void releaseWhoseConnectionDropsIsNotSentAgain() {
    Guard guard = closing(client().connect());
    GuardLock lock = guard.lock("lock:a", HOUR, Duration.ZERO);
    redis.call("CLIENT PAUSE 60000 WRITE");
    final var release =
        Threads.inThread(() -> assertThrows(UnavailableException.class, lock::close));
    redis.awaitBlocked(1);
    redis.call("CLIENT KILL TYPE normal");
    redis.call("CLIENT UNPAUSE");
    join(release);
    eventually("it has reconnected", () -> !guard.isInOutage());
    assertEquals(0, redis.calls("guard.unlock"));
  }

  @Test
  void lockIsRenewedWhileHeld() {
    GuardLock lock = closing(client().connect()).lock("lock:a", ofMillis(1500), Duration.ZERO);
    eventually("the first term is over", () -> redis.calls("guard.renew") >= 4);
    assertTrue(lock.isHeld());
    lock.close();
    lock.close();
    assertFalse(lock.isHeld());
  }
}
