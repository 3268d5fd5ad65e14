package redisguard;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import java.util.Objects;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeoutException;

/** The reads under way in this process, so that callers of one key share one request. */
final class Flights {
  private final ConcurrentMap<Route, Flight> flying = new ConcurrentHashMap<>();

  /** Returns the flight to follow, or the candidate if it is the first. */
  Flight join(Flight candidate) {
    Flight earlier = flying.putIfAbsent(candidate.route, candidate);
    return earlier == null ? candidate : earlier;
  }

  Flight create(String id, String key, ReadOptions options) {
    return new Flight(id, new Route(key, options.fresh()), options.caller());
  }

  /** After a write, later callers must not join a read that began before it. */
  void detach(String key) {
    flying.remove(new Route(key, false));
    flying.remove(new Route(key, true));
  }

  void detachAll() {
    flying.clear();
  }

  private record Route(String key, boolean fresh) {}

  final class Flight {
    final String id;
    private final Route route;
    private final String caller;
    private final long begun = System.nanoTime();
    private final CompletableFuture<Outcome<byte[]>> result = new CompletableFuture<>();
    private volatile boolean isOutdated;

    private Flight(String id, Route route, String caller) {
      this.id = id;
      this.route = route;
      this.caller = caller;
    }

    String key() {
      return route.key;
    }

    /** The row changed during the load, perhaps before some followers asked. */
    void markOutdated() {
      isOutdated = true;
    }

    void finish(Outcome<byte[]> outcome) {
      flying.remove(route, this);
      result.complete(outcome);
    }

    /** Followers share a loader's failure. After anything else they try for themselves. */
    void abandon(Throwable error) {
      flying.remove(route, this);
      if (error instanceof LoadException && !Thread.currentThread().isInterrupted()) {
        result.completeExceptionally(error.getCause());
      } else {
        result.complete(null);
      }
    }

    Outcome<byte[]> outcome() {
      return result.join();
    }

    /** Null if the outcome is not good for this follower, who must then ask again. */
    Outcome<byte[]> follow(String follower, long askedAt, Deadline deadline) {
      Outcome<byte[]> outcome;
      try {
        outcome = result.get(deadline.left().toNanos(), NANOSECONDS);
      } catch (InterruptedException e) {
        throw Errors.interrupted(e);
      } catch (TimeoutException e) {
        return Outcome.refused(Status.BUSY, 0);
      } catch (ExecutionException e) {
        throw new LoadException(e.getCause());
      } catch (CancellationException e) {
        return null;
      }
      if (outcome == null || isOutdated && begun - askedAt < 0) {
        return null;
      }
      boolean isPersonal =
          outcome.status() == Status.LIMITED || outcome.status() == Status.CHALLENGE;
      return isPersonal && !Objects.equals(caller, follower) ? null : outcome;
    }
  }
}
