package redisguard.localfilter;

import static java.time.Duration.ofSeconds;
import static java.util.concurrent.TimeUnit.NANOSECONDS;

import java.util.ArrayDeque;
import java.util.Queue;
import java.util.concurrent.Executor;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.ThreadPoolExecutor;
import redisguard.connection.Chores;
import redisguard.connection.Deadline;

/**
 * The one thread that sends a client's syncs and applies their replies, so that the connection's
 * thread never allocates a layer. It starts with the first sync, and never waits for a reply.
 */
final class SyncThread implements Executor {
  private final ScheduledThreadPoolExecutor thread =
      new ScheduledThreadPoolExecutor(
          1, Chores.daemons("guard-sync"), new ThreadPoolExecutor.DiscardPolicy());

  /** The first is in flight. Only this thread touches them. */
  private final Queue<Runnable> chunkRequests = new ArrayDeque<>();

  @Override
  public void execute(Runnable task) {
    thread.execute(task);
  }

  void at(Deadline moment, Runnable task) {
    thread.schedule(task, moment.left().toNanos(), NANOSECONDS);
  }

  /** Sends it once no other chunk is in flight. {@link #endChunk} must follow. */
  void requestChunk(Runnable send) {
    chunkRequests.add(send);
    if (chunkRequests.size() == 1) {
      send.run();
    }
  }

  void endChunk() {
    chunkRequests.remove();
    if (!chunkRequests.isEmpty()) {
      execute(chunkRequests.element());
    }
  }

  void stop() {
    Chores.stop(thread, ofSeconds(1));
  }
}
