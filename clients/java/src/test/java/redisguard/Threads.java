package redisguard;

import static java.time.Duration.ofMillis;
import static java.time.Duration.ofSeconds;
import static java.util.concurrent.TimeUnit.SECONDS;

import java.time.Duration;
import java.util.List;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeoutException;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.awaitility.Awaitility;

/** Running things side by side, and waiting for them patiently. */
final class Threads {
  /** Long enough that only a hang reaches it, even on a busy machine. */
  static final Duration PATIENCE = ofSeconds(50);

  private Threads() {}

  static void eventually(String what, Callable<Boolean> condition) {
    Awaitility.await(what)
        .pollInSameThread()
        .pollDelay(Duration.ZERO)
        .pollInterval(ofMillis(10))
        .atMost(PATIENCE)
        .until(condition);
  }

  /** A call can fail before the client notes the outage, so only an answer ends the wait. */
  static void awaitAnswer(Guard guard) {
    eventually(
        "Redis answers",
        () -> {
          try {
            return guard.throttle("rate:probe", 1, ofSeconds(1)) != null;
          } catch (UnavailableException e) {
            return false;
          }
        });
  }

  /** Cancelling the result interrupts the thread. */
  static <T> Future<T> inThread(Callable<T> work) {
    FutureTask<T> task = new FutureTask<>(work);
    Thread thread = new Thread(task);
    thread.setDaemon(true);
    thread.start();
    return task;
  }

  static <T> List<Future<T>> inThreads(int count, Codec.Conversion<Integer, T> work) {
    return IntStream.range(0, count).mapToObj(index -> inThread(() -> work.apply(index))).toList();
  }

  /** Returns once every one of the threads is parked on something. */
  static <T> List<Future<T>> parked(int count, Codec.Conversion<Integer, T> work, String inMethod) {
    Set<Thread> threads = ConcurrentHashMap.newKeySet();
    List<Future<T>> results =
        inThreads(
            count,
            index -> {
              threads.add(Thread.currentThread());
              return work.apply(index);
            });
    eventually(
        "all threads are in " + inMethod,
        () ->
            threads.size() == count
                && threads.stream()
                    .allMatch(
                        thread ->
                            Stream.of(thread.getStackTrace())
                                .anyMatch(frame -> frame.getMethodName().equals(inMethod))));
    return results;
  }

  static <T> T join(Future<T> future) {
    try {
      return future.get(PATIENCE.toSeconds(), SECONDS);
    } catch (ExecutionException e) {
      throw e.getCause() instanceof RuntimeException known ? known : new IllegalStateException(e);
    } catch (InterruptedException | TimeoutException e) {
      throw new AssertionError(e);
    }
  }

  static <T> List<T> join(List<Future<T>> futures) {
    return futures.stream().map(Threads::join).toList();
  }
}
