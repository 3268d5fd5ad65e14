package redisguard.connection;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import io.lettuce.core.RedisCommandExecutionException;
import java.lang.System.Logger;
import java.time.Duration;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeoutException;
import java.util.function.Supplier;
import redisguard.GuardException;
import redisguard.UnavailableException;

/** Sorts Lettuce's failures into outages and mistakes. */
public final class Errors {
  public static final Logger LOG = System.getLogger("redisguard");

  private static final Set<String> WRITES_REFUSED = Set.of("READONLY", "NOREPLICAS", "MISCONF");
  private static final Set<String> NOT_SERVING =
      Set.of("LOADING", "CLUSTERDOWN", "MASTERDOWN", "BUSY", "TRYAGAIN", "UNBLOCKED");

  private Errors() {}

  static GuardException translate(String action, Throwable error) {
    String code = code(error);
    String message = action.strip() + ": " + rootCause(error).getMessage();
    // A cluster's first connection reports refused credentials only in its message.
    if (code.isEmpty() && !message.contains("WRONGPASS") && !message.contains("NOAUTH")
        || NOT_SERVING.contains(code)
        || WRITES_REFUSED.contains(code)
        || message.contains("ERR max number of clients")) {
      return new UnavailableException(message, error);
    }
    if (message.contains("ERR unknown command")) {
      message = action + ": " + ModuleVersion.MISSING;
    } else if (code.equals("MOVED")) {
      message += " (this server is part of a cluster: connect with Guard.cluster)";
    }
    return new GuardException(message, error);
  }

  /** The first word of the server's error reply, or "" if there was no reply. */
  public static String code(Throwable error) {
    return rootCause(error) instanceof RedisCommandExecutionException reply
        ? reply.getMessage().split(" ", 2)[0]
        : "";
  }

  public static boolean refusesWrites(Throwable error) {
    return WRITES_REFUSED.contains(code(error));
  }

  public static GuardException interrupted(InterruptedException cause) {
    Thread.currentThread().interrupt();
    return new GuardException("interrupted", cause);
  }

  /** Repeats the call whenever it is interrupted, and leaves the thread's flag set after that. */
  public static <T> T uninterruptibly(Supplier<T> call) {
    boolean wasInterrupted = false;
    try {
      while (true) {
        wasInterrupted |= Thread.interrupted();
        try {
          return call.get();
        } catch (GuardException e) {
          if (!Thread.currentThread().isInterrupted()) {
            throw e;
          }
        }
      }
    } finally {
      if (wasInterrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }

  /** Waits for the reply to a {@link Request}. */
  public static <T> T await(CompletableFuture<T> reply, Duration timeout) {
    try {
      return reply.get(timeout.toNanos(), NANOSECONDS);
    } catch (InterruptedException e) {
      throw interrupted(e);
    } catch (TimeoutException e) {
      throw new UnavailableException("Redis did not answer in " + timeout.toMillis() + " ms", e);
    } catch (ExecutionException e) {
      throw e.getCause() instanceof GuardException known
          ? known
          : new GuardException("unexpected reply: " + e.getCause(), e.getCause());
    }
  }

  private static Throwable rootCause(Throwable error) {
    return error.getCause() == null ? error : rootCause(error.getCause());
  }
}
