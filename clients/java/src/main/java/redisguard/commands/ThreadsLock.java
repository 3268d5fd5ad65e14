package redisguard.commands;

import java.time.Duration;
import java.time.temporal.ChronoUnit;
import java.util.Map;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Condition;
import redisguard.GuardException;
import redisguard.GuardLock;
import redisguard.LockException;
import redisguard.ReentrantGuardLock;
import redisguard.connection.Connections;
import redisguard.connection.Errors;

/** Counts how often a thread has taken a lock. The server sees the first time and the last. */
public final class ThreadsLock implements ReentrantGuardLock {
  private static final Duration ENDLESS = ChronoUnit.FOREVER.getDuration();

  private final Connections connections;
  private final ThreadLocal<Map<String, Owned>> owned;
  private final String key;
  private final Duration length;

  /** A lock, and how often its thread has taken it. */
  public record Owned(GuardLock lock, long times) {}

  public ThreadsLock(
      Connections connections, ThreadLocal<Map<String, Owned>> owned, String key, Duration length) {
    this.connections = connections;
    this.owned = owned;
    this.key = key;
    this.length = length;
  }

  @Override
  public void lock() {
    Errors.uninterruptibly(() -> take(ENDLESS));
  }

  @Override
  public void lockInterruptibly() throws InterruptedException {
    tryLock(Long.MAX_VALUE, TimeUnit.NANOSECONDS);
  }

  @Override
  public boolean tryLock() {
    return Errors.uninterruptibly(() -> take(Duration.ZERO));
  }

  @Override
  public boolean tryLock(long time, TimeUnit unit) throws InterruptedException {
    if (Thread.interrupted()) {
      throw new InterruptedException();
    }
    try {
      return take(Duration.ofNanos(Math.max(0, unit.toNanos(time))));
    } catch (GuardException e) {
      if (e.getCause() instanceof InterruptedException cause && Thread.interrupted()) {
        throw cause;
      }
      throw e;
    }
  }

  private boolean take(Duration wait) {
    Owned mine = owned.get().get(key);
    if (mine == null) {
      var taken = Lock.acquire(connections, key, length, wait, Thread.currentThread());
      taken.ifPresent(lock -> owned.get().put(key, new Owned(lock, 1)));
      return taken.isPresent();
    }
    if (!mine.lock.isHeld()) {
      throw new LockException("the lock " + key + " was lost before its owner took it again");
    }
    owned.get().put(key, new Owned(mine.lock, mine.times + 1));
    return true;
  }

  @Override
  public void unlock() {
    Owned mine = mine();
    if (mine.times > 1) {
      owned.get().put(key, new Owned(mine.lock, mine.times - 1));
    } else {
      owned.get().remove(key).lock.close();
    }
  }

  private Owned mine() {
    Owned mine = owned.get().get(key);
    if (mine == null) {
      throw new IllegalMonitorStateException("this thread has not taken the lock " + key);
    }
    return mine;
  }

  @Override
  public Condition newCondition() {
    throw new UnsupportedOperationException("a lock in Redis has no conditions");
  }

  @Override
  public long fence() {
    return mine().lock.fence();
  }

  @Override
  public boolean isHeld() {
    return owned.get().containsKey(key) && mine().lock.isHeld();
  }

  @Override
  public void verify() {
    mine().lock.verify();
  }

  @Override
  public CompletionStage<Void> lost() {
    return mine().lock.lost();
  }
}
