package redisguard;

import static java.time.Duration.ofMillis;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static redisguard.Threads.eventually;
import static redisguard.Threads.inThread;
import static redisguard.Threads.inThreads;
import static redisguard.Threads.join;

import java.time.Duration;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.LinkedBlockingQueue;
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
        inThread(() -> assertThrows(UnavailableException.class, lock::close));
    redis.awaitBlocked(1);
    redis.call("CLIENT KILL TYPE normal");
    redis.call("CLIENT UNPAUSE");
    join(release);
    Threads.awaitAnswer(guard);
    assertEquals(0, redis.calls("guard.unlock"));
  }

  @Test
  void interruptedThreadReleasesAndKeepsItsFlag() {
    GuardLock lock = closing(client().connect()).lock("lock:a", HOUR, Duration.ZERO);
    redis.call("CLIENT PAUSE 200 WRITE");
    Thread.currentThread().interrupt();
    lock.close();
    assertTrue(Thread.interrupted());
    lock.close();
    assertFalse(lock.isHeld() || lock.lost().toCompletableFuture().isDone());
    assertEquals("0", redis.call("EXISTS lock:a"));
  }

  @Test
  void threadTakesItsOwnLockAgainAndNoOtherThreadDoes() {
    Guard guard = closing(client().connect());
    var outer = guard.reentrantLock("lock:a", HOUR);
    var inner = guard.reentrantLock("lock:a", HOUR);
    outer.lock();
    assertTrue(inner.tryLock());
    assertEquals(outer.fence(), inner.fence());
    assertFalse(join(inThread(() -> outer.isHeld() || outer.tryLock(10, MILLISECONDS))));
    join(inThread(() -> assertThrows(IllegalMonitorStateException.class, outer::unlock)));
    inner.unlock();
    outer.verify();
    outer.unlock();
    assertEquals("0", redis.call("EXISTS lock:a"));
    assertThrows(IllegalMonitorStateException.class, outer::unlock);

    outer.lock();
    redis.call("DEL lock:a");
    join(outer.lost().toCompletableFuture());
    assertThrows(LockException.class, inner::lock);
    assertThrows(LockException.class, outer::unlock);
    assertTrue(outer.tryLock());
  }

  @Test
  void interruptEndsOnlyTheWaitThatAllowsIt() {
    var lock = closing(client().connect()).reentrantLock("lock:a", HOUR);
    lock.lock();
    var threads = new LinkedBlockingQueue<Thread>();
    final var yielding =
        inThread(
            () -> {
              threads.add(Thread.currentThread());
              assertThrows(InterruptedException.class, lock::lockInterruptibly);
              return Thread.interrupted();
            });
    final var stubborn =
        inThread(
            () -> {
              threads.add(Thread.currentThread());
              lock.lock();
              return lock.isHeld() && Thread.interrupted();
            });
    redis.awaitBlocked(2);
    threads.forEach(Thread::interrupt);
    assertFalse(join(yielding));
    lock.unlock();
    assertTrue(join(stubborn));
  }

  @Test
  void renewalEndsWithTheOwningThreadOrTheLastReference() throws InterruptedException {
    Guard guard = closing(client().connect());
    Thread owner = new Thread(guard.reentrantLock("lock:a", ofMillis(1000))::lock);
    owner.start();
    owner.join();
    eventually("it lapses", () -> redis.call("EXISTS lock:a").equals("0"));
    guard.lock("lock:b", ofMillis(1000), Duration.ZERO);
    System.gc();
    eventually("it lapses", () -> redis.call("EXISTS lock:b").equals("0"));
    assertEquals(2, redis.calls("guard.lock"));
  }
}
