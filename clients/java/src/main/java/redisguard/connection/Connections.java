package redisguard.connection;

import static java.time.Duration.ofMillis;
import static java.util.concurrent.TimeUnit.NANOSECONDS;

import io.lettuce.core.api.StatefulConnection;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import java.util.function.Supplier;
import java.util.stream.Stream;
import redisguard.GuardBuilder;
import redisguard.GuardException;

/** Where a client's commands go: to Redis, or to its stand-in for tests. */
public abstract class Connections implements AutoCloseable {
  protected static final Duration POLL = ofMillis(50);

  public final Duration timeout;
  public final Duration replicaWait;
  public final Chores chores = new Chores();
  private volatile boolean isClosed;

  protected Connections(GuardBuilder.Settings settings) {
    timeout = settings.timeout;
    replicaWait = settings.replicaWait;
  }

  /** The future fails with a {@link GuardException}. */
  public abstract CompletableFuture<List<Object>> send(Request request);

  /**
   * Runs a command that waits, on a connection of its own. Returns empty, after a short pause, if
   * none is free or it fails: the caller then asks again on the shared connection.
   */
  public abstract <T> Optional<T> block(Deadline deadline, Blocking<T> command);

  /** Visits the keys that start with the prefix, on every primary, a page at a time. */
  public abstract void scan(String prefix, Consumer<Stream<String>> visitor);

  public boolean isInOutage() {
    return isClosed;
  }

  /** How often a connection to a node has been lost. */
  public long losses() {
    return 0;
  }

  public boolean hasSentinel() {
    return false;
  }

  /** For GUARD.VERIFY. */
  public String sentinelView() {
    return "";
  }

  public boolean isTracking() {
    return false;
  }

  public boolean canShareCommand(String key, String other) {
    return true;
  }

  /** Otherwise a closed client would look like an outage, and go on loading. */
  public void checkOpen() {
    if (isClosed) {
      throw new IllegalStateException("this Guard is closed");
    }
  }

  public List<Object> call(Request request) {
    return await(send(request));
  }

  /** Sends them all before it waits for any. */
  public void callAll(Stream<Request> requests) {
    requests.map(this::send).toList().forEach(this::await);
  }

  public void callEveryPrimary(Supplier<Request> command) {
    call(command.get());
  }

  /** The replies of those primaries that are known, and answer. */
  public List<List<Object>> askPrimaries(Supplier<Request> command) {
    return List.of(call(command.get()));
  }

  /** Runs a command that may wait for so long, on a connection beyond the waiting ones. */
  public List<Object> callApart(Request request, Duration wait) {
    return call(request);
  }

  public <T> T await(CompletableFuture<T> reply) {
    checkOpen();
    return Errors.await(reply, timeout);
  }

  public static void pause(Deadline deadline) {
    pause(deadline, POLL);
  }

  public static void pause(Deadline deadline, Duration longest) {
    try {
      NANOSECONDS.sleep(Math.min(longest.toNanos(), deadline.left().toNanos()));
    } catch (InterruptedException e) {
      throw Errors.interrupted(e);
    }
  }

  @Override
  public void close() {
    chores.close();
    isClosed = true;
  }

  /** Sends a command that may wait for so long. */
  public interface Blocking<T> {
    CompletableFuture<T> send(StatefulConnection<byte[], byte[]> connection, Duration wait);
  }
}
