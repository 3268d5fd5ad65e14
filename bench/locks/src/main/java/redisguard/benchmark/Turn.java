package redisguard.benchmark;

import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.locks.Lock;
import java.util.stream.Stream;

/** What some threads got done in a stretch of time. */
record Turn(long locks, long longestWaitNanos) {
  static final Duration LENGTH = Duration.ofSeconds(2);

  static Turn run(Lock lock, int threads) {
    long end = System.nanoTime() + LENGTH.toNanos();
    List<CompletableFuture<Turn>> all =
        Stream.generate(
                () -> CompletableFuture.supplyAsync(() -> alone(lock, end), Turn::inNewThread))
            .limit(threads)
            .toList();
    return all.stream().map(CompletableFuture::join).reduce(Turn::plus).orElseThrow();
  }

  private static void inNewThread(Runnable task) {
    new Thread(task).start();
  }

  private static Turn alone(Lock lock, long end) {
    Turn turn = new Turn(0, 0);
    for (long asked = System.nanoTime(); asked < end; asked = System.nanoTime()) {
      lock.lock();
      turn = turn.plus(new Turn(1, System.nanoTime() - asked));
      lock.unlock();
    }
    return turn;
  }

  Turn plus(Turn other) {
    return new Turn(locks + other.locks, Math.max(longestWaitNanos, other.longestWaitNanos));
  }

  double rate() {
    return (double) locks / LENGTH.toSeconds();
  }
}
