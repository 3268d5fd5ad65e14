package redisguard.boot;

import java.util.concurrent.Callable;
import java.util.function.Predicate;
import org.springframework.expression.EvaluationException;
import redisguard.GuardedCache;
import redisguard.LoadException;
import redisguard.Outcome;
import redisguard.Tagged;

/** One call of a {@code @Cacheable} method: a guarded read, with the method as its loader. */
final class CachedCall {
  private final StarterCache cache;
  private final String id;
  private final Object[] arguments;
  private final Extras extras;

  /** Null if the method has no {@code unless}. */
  private final Predicate<Object> isStored;

  /** What the method itself gave, if it ran. Its caller gets that, and no copy. */
  private boolean hasRun;

  private Object row;
  private Exception missing;

  /**
   * What a method's other annotations add.
   *
   * @param missingRows null without {@link MissingRow}
   */
  record Extras(TagExpressions tags, MissingRows missingRows) {}

  CachedCall(
      StarterCache cache,
      String id,
      Object[] arguments,
      Extras extras,
      Predicate<Object> isStored) {
    this.cache = cache;
    this.id = id;
    this.arguments = arguments;
    this.extras = extras;
    this.isStored = isStored;
  }

  /** Reads through the cache, or with none calls the method. Both give the row, or null. */
  Object read(GuardedCache<Object> reader, Callable<Object> method) throws Exception {
    if (reader == null) {
      return method.call();
    }
    Object found;
    try {
      Outcome<Object> outcome =
          isStored == null && extras.tags.isEmpty()
              ? reader.get(id, same -> load(method))
              : reader.getTagged(id, same -> describe(load(method)));
      found = hasRun ? row : outcome.value().orElse(null);
    } catch (LoadException e) {
      if (!cache.isNotStorable(e)) {
        throw (Exception) e.getCause();
      }
      return hasRun ? row : method.call();
    }
    if (found == null && extras.missingRows != null) {
      throw missing == null ? extras.missingRows.create(id, arguments) : missing;
    }
    return found;
  }

  private Object load(Callable<Object> method) throws Exception {
    try {
      row = method.call();
    } catch (Exception e) {
      if (extras.missingRows == null || !extras.missingRows.isThrown(e)) {
        throw e;
      }
      missing = e;
    }
    hasRun = true;
    return row;
  }

  private Tagged<Object> describe(Object found) {
    try {
      if (isStored != null && !isStored.test(found)) {
        return Tagged.of(found).notStored();
      }
      return Tagged.of(found, extras.tags.evaluate(arguments, found));
    } catch (EvaluationException e) {
      if (found != null) {
        throw e;
      }
      // An expression such as #result.userId has nothing to say of a missing row.
      return Tagged.of(found).notStored();
    }
  }
}
