package redisguard.spring;

import java.util.List;
import java.util.concurrent.Callable;
import java.util.function.Predicate;
import org.springframework.expression.EvaluationException;
import redisguard.GuardedCache;
import redisguard.LoadException;
import redisguard.Outcome;
import redisguard.Tagged;

/** One call of a {@code @Cacheable} method: a guarded read, with the method as its loader. */
final class CachedCall {
  private final List<Place> places;
  private final Object[] arguments;
  private final Extras extras;
  private final Callable<?> method;

  /** What the method itself gave, if it ran. Its caller gets that, and no copy. */
  private boolean hasRun;

  private boolean hasFailed;
  private Object row;
  private Exception missing;

  /**
   * One of the method's caches.
   *
   * @param isStored null if the method has no {@code unless}
   */
  record Place(
      SpringCache cache, GuardedCache<Object> view, String id, Predicate<Object> isStored) {}

  CachedCall(List<Place> places, Object[] arguments, Extras extras, Callable<?> method) {
    this.places = places;
    this.arguments = arguments;
    this.extras = extras;
    this.method = method;
  }

  /**
   * The row, or null.
   *
   * @throws LoadException with the method's exception, and no other
   */
  Object read() {
    Object found = readFrom(0);
    if (found == null && missing == null) {
      missing = extras.forNoRow(places.get(0).id, arguments);
    }
    if (found == null && missing != null) {
      throw new LoadException(missing);
    }
    return found;
  }

  /** As in Spring, the first cache that has the row gives it, and only the method fills them. */
  private Object readFrom(int index) {
    if (hasRun) {
      return row;
    } else if (index == places.size()) {
      return run();
    }
    Place place = places.get(index);
    GuardedCache<Object> reader = place.cache.reader(place.view);
    if (reader == null) {
      return readFrom(index + 1);
    }
    try {
      Outcome<Object> outcome =
          place.isStored == null && !extras.hasTags() && index == places.size() - 1
              ? reader.get(place.id, same -> load(index))
              : reader.getTagged(place.id, same -> describe(place, load(index)));
      place.cache.count(outcome.status(), hasRun);
      place.cache.puts.add(hasRun ? 1 : 0);
      return hasRun ? row : outcome.value().orElse(null);
    } catch (LoadException e) {
      place.cache.misses.increment();
      if (hasFailed || !place.cache.declines(e)) {
        throw e;
      }
      return readFrom(index + 1);
    }
  }

  private Object load(int index) throws Exception {
    Transactions.requireNothingUnsaved();
    try {
      return readFrom(index + 1);
    } catch (LoadException e) {
      throw (Exception) e.getCause();
    }
  }

  private Object run() {
    try {
      row = method.call();
    } catch (Exception e) {
      if (!extras.meansNoRow(e)) {
        hasFailed = true;
        throw new LoadException(e);
      }
      missing = e;
    }
    hasRun = true;
    return row;
  }

  private Tagged<Object> describe(Place place, Object found) {
    try {
      if (!hasRun || place.isStored != null && !place.isStored.test(found)) {
        return Tagged.of(found).notStored();
      }
      return Tagged.of(found, extras.tags(arguments, found));
    } catch (EvaluationException e) {
      if (found != null) {
        throw e;
      }
      // An expression such as #result.userId has nothing to say of a missing row.
      return Tagged.of(found).notStored();
    }
  }
}
