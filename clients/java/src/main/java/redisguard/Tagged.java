package redisguard;

import static java.util.Objects.requireNonNull;

import java.time.Duration;
import java.util.Collection;
import java.util.List;
import java.util.Set;
import java.util.function.Function;
import redisguard.checks.Checks;

/**
 * What a loader found, with the tags whose invalidation removes it from the cache. More than 256
 * tags, or one over 1,024 bytes of UTF-8, is an {@link IllegalArgumentException}.
 *
 * @param value null for "no such row"
 * @param ttl null for the cache's
 */
public record Tagged<V>(V value, Set<String> tags, Duration ttl, boolean isStored) {
  private static final int MOST_TAGS = 256;

  /** Checks the limits here, so that the loader fails before any row of its batch is stored. */
  public Tagged {
    tags = Set.copyOf(tags);
    if (tags.size() > MOST_TAGS) {
      throw new IllegalArgumentException(
          "a row has " + tags.size() + " tags; the limit is " + MOST_TAGS);
    }
    tags.forEach(Checks::tag);
    if (ttl != null) {
      Checks.positiveStorable("ttl", ttl);
    }
  }

  public static <V> Tagged<V> of(V value, String... tags) {
    return of(value, List.of(tags));
  }

  /** A repeated tag counts once. */
  public static <V> Tagged<V> of(V value, Collection<String> tags) {
    return new Tagged<>(value, Set.copyOf(tags), null, true);
  }

  /** How long this row is fresh. "No such row" is kept for 5 minutes at most. */
  public Tagged<V> withTtl(Duration fresh) {
    return new Tagged<>(value, tags, requireNonNull(fresh, "ttl"), isStored);
  }

  /** The row goes to the callers who are waiting for it in this process, and is kept nowhere. */
  public Tagged<V> notStored() {
    return new Tagged<>(value, tags, ttl, false);
  }

  /** The same row, with its value converted if it has one. */
  public <T> Tagged<T> map(Function<V, T> convert) {
    return new Tagged<>(value == null ? null : convert.apply(value), tags, ttl, isStored);
  }
}
