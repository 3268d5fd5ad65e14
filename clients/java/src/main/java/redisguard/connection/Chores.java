package redisguard.connection;

import static java.time.Duration.ofMillis;
import static java.time.Duration.ofSeconds;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.NANOSECONDS;

import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.ThreadPoolExecutor;

/** The client's background threads. */
public final class Chores implements AutoCloseable {
  private final ScheduledThreadPoolExecutor timer =
      new ScheduledThreadPoolExecutor(1, daemons("guard-timer"));
  private final ExecutorService workers = Executors.newCachedThreadPool(daemons("guard-chore"));

  public Chores() {
    timer.setRemoveOnCancelPolicy(true);
    // A closed client has nothing left to do.
    timer.setRejectedExecutionHandler(new ThreadPoolExecutor.DiscardPolicy());
    // A task that is due before all others wakes the timer's thread. With this one always ahead of
    // a lock's first look, a brief lock wakes nothing.
    tick(ofMillis(200), () -> {});
  }

  /** For a task that never blocks. */
  public Future<?> tick(Duration period, Runnable task) {
    return timer.scheduleWithFixedDelay(task, period.toNanos(), period.toNanos(), NANOSECONDS);
  }

  /** Runs a task that may block, once. */
  public Future<?> after(Duration delay, Runnable task) {
    Runnable begin = () -> workers.execute(() -> logFailure(task));
    return timer.schedule(begin, delay.toMillis(), MILLISECONDS);
  }

  /** Runs a task that may block, again and again, with a pause before each time. */
  public void repeat(Duration pause, Runnable task) {
    after(
        pause,
        () -> {
          logFailure(task);
          repeat(pause, task);
        });
  }

  private void logFailure(Runnable task) {
    try {
      task.run();
    } catch (RuntimeException e) {
      if (!workers.isShutdown()) {
        Errors.LOG.log(Level.WARNING, "a background task failed", e);
      }
    }
  }

  public static ThreadFactory daemons(String name) {
    return task -> {
      Thread thread = new Thread(task, name);
      thread.setDaemon(true);
      return thread;
    };
  }

  /** Interrupts the tasks, and gives them a moment to hand back what they hold. */
  public static void stop(ExecutorService threads, Duration patience) {
    threads.shutdownNow();
    try {
      threads.awaitTermination(patience.toNanos(), NANOSECONDS);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }

  @Override
  public void close() {
    timer.shutdownNow();
    stop(workers, ofSeconds(1));
  }
}
