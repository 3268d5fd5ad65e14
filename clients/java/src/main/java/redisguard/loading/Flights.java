package redisguard.loading;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import java.time.Duration;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeoutException;
import redisguard.LoadException;
import redisguard.Outcome;
import redisguard.ReadOptions;
import redisguard.Status;
import redisguard.connection.Deadline;
import redisguard.connection.Errors;

/** The reads under way in this process, so that callers of one key share one request. */
public final class Flights {
  private final ConcurrentMap<Route, Flight> flying = new ConcurrentHashMap<>();

  /** Returns the flight to follow, or the candidate. One that is past the limit may never land. */
  Flight join(Flight candidate, Duration limit) {
    return flying.merge(
        candidate.route,
        candidate,
        (earlier, same) -> candidate.begun - earlier.begun < limit.toNanos() ? earlier : candidate);
  }

  Flight create(String id, String key, Query query) {
    ReadOptions options = query.options();
    Route route = new Route(key, options.fresh(), options.maxStaleness(), query.isWary());
    return new Flight(id, route, options.caller());
  }

  /** After a write, later callers must not join a read that began before it. */
  void detach(String key) {
    // No later caller takes the outcome of a read with maxStaleness in any case.
    for (boolean fresh : new boolean[] {false, true}) {
      flying.remove(new Route(key, fresh, null, false));
      flying.remove(new Route(key, fresh, null, true));
    }
  }

  void detachAll() {
    flying.clear();
  }

  private record Route(String key, boolean fresh, Duration maxStaleness, boolean isWary) {}

  final class Flight {
    final String id;
    private final Route route;
    private final String caller;
    final long begun = System.nanoTime();
    private final CompletableFuture<Result> landing = new CompletableFuture<>();

    private volatile boolean isErrorOutdated;

    private Flight(String id, Route route, String caller) {
      this.id = id;
      this.route = route;
      this.caller = caller;
    }

    String key() {
      return route.key;
    }

    void finish(Result result) {
      flying.remove(route, this);
      landing.complete(result);
    }

    /** Followers share a loader's failure. After anything else they try for themselves. */
    void abandon(Throwable error, boolean isOutdated) {
      isErrorOutdated = isOutdated;
      flying.remove(route, this);
      if (error instanceof LoadException && !Thread.currentThread().isInterrupted()) {
        landing.completeExceptionally(error);
      } else {
        landing.complete(null);
      }
    }

    /** Null if the outcome is not good for this follower, who must then ask again. */
    Result follow(String follower, long askedAt, Deadline deadline) {
      Result result;
      try {
        result = landing.get(deadline.left().toNanos(), NANOSECONDS);
      } catch (InterruptedException e) {
        throw Errors.interrupted(e);
      } catch (TimeoutException e) {
        return Result.shared(Outcome.refused(Status.BUSY, 0));
      } catch (ExecutionException e) {
        if (isErrorOutdated && begun - askedAt < 0) {
          return null;
        }
        throw new LoadException(e.getCause().getCause());
      }
      if (result == null
          || result.goodFor() == Result.GoodFor.NOBODY_ELSE
          || result.goodFor() == Result.GoodFor.EARLIER_CALLERS && begun - askedAt < 0) {
        return null;
      }
      Status status = result.outcome().status();
      boolean isPersonal = status == Status.LIMITED || status == Status.CHALLENGE;
      return isPersonal && !Objects.equals(caller, follower) ? null : result;
    }
  }
}
