package redisguard.client;

import static java.time.Duration.ofMinutes;
import static java.time.Duration.ofSeconds;

import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.Collections;
import java.util.List;
import java.util.Optional;
import redisguard.CacheOptions;
import redisguard.GuardException;
import redisguard.Rebuild;
import redisguard.UnavailableException;
import redisguard.commands.FilterRebuild;
import redisguard.commands.KeySpace;
import redisguard.connection.Connections;
import redisguard.connection.Errors;

/** Builds a filter from its source whenever the server says so. Every instance runs a keeper. */
final class FilterKeeper {
  private static final Duration FIRST_PAUSE = ofSeconds(1);
  private static final Duration LONGEST_PAUSE = ofMinutes(1);

  private final Connections connections;
  private final KeySpace keys;
  private final CacheOptions.FilterSource source;

  /** A source that fails or is empty gets longer and longer pauses. */
  private Duration backoff = FIRST_PAUSE;

  FilterKeeper(Connections connections, KeySpace keys, CacheOptions.FilterSource source) {
    this.connections = connections;
    this.keys = keys;
    this.source = source;
  }

  void askAfter(Duration pause) {
    connections.chores.after(pause, () -> askAfter(buildIfDue()));
  }

  /** Returns the time until it should be called again. */
  private Duration buildIfDue() {
    try (var build = new FilterRebuild(connections, keys, source.size())) {
      Optional<Duration> notYet = build.claim(source.every());
      if (notYet.isPresent()) {
        return notYet.get();
      }
      if (build.complete(source.ids()) == Rebuild.EMPTY) {
        return backOff("its source has no ids", null);
      }
      backoff = FIRST_PAUSE;
      return Collections.min(List.of(FIRST_PAUSE, source.every()));
    } catch (UnavailableException e) {
      return FIRST_PAUSE;
    } catch (GuardException | Error e) {
      return backOff(e.getMessage(), e);
    }
  }

  private Duration backOff(String reason, Throwable cause) {
    Errors.LOG.log(
        Level.WARNING, "cannot build the filter " + keys.filterName() + ": " + reason, cause);
    Duration pause = backoff;
    backoff = Collections.min(List.of(pause.multipliedBy(2), LONGEST_PAUSE));
    return pause;
  }
}
