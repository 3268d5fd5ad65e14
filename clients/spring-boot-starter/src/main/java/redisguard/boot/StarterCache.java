package redisguard.boot;

import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.regex.Pattern;
import org.springframework.core.NestedExceptionUtils;
import org.springframework.core.ResolvableType;
import redisguard.Counts;
import redisguard.GuardException;
import redisguard.GuardedCache;
import redisguard.Transaction;
import redisguard.UnavailableException;
import redisguard.connection.Errors;
import redisguard.spring.SpringCache;

/** A cache of the starter. An outage fails none of its calls, since failed writes are kept. */
final class StarterCache extends SpringCache {
  private static final Pattern PLAIN_KEY = Pattern.compile("[\\w.:@-]*");

  private final boolean isJson;

  /** Spring Data Redis's keys for this name. Null unless the application is moving. */
  private final GuardedCache<?> springData;

  private final Map<ResolvableType, StarterCache> views = new ConcurrentHashMap<>();
  private final AtomicBoolean hasWarned = new AtomicBoolean();

  StarterCache(
      String name, GuardedCache<Object> cache, boolean isJson, GuardedCache<?> springData) {
    super(name, cache);
    this.isJson = isJson;
    this.springData = springData;
  }

  /** The same cache, for a method that returns this type. */
  StarterCache of(ResolvableType type) {
    if (!isJson) {
      return this;
    }
    return views.computeIfAbsent(
        type,
        it -> new StarterCache(getName(), cache.withCodec(new JsonCodec(it)), true, springData));
  }

  Counts counts() {
    return cache.counts();
  }

  Duration settle() {
    return cache.options().settleWindow().orElseThrow();
  }

  @Override
  public GuardedCache<Object> reader() {
    return springData == null ? super.reader() : null;
  }

  @Override
  public ValueWrapper get(Object key) {
    try {
      return super.get(key);
    } catch (UnavailableException e) {
      return null;
    }
  }

  /** Every put is the application's own word here, since loads do not come this way. */
  @Override
  protected void store(String id, Object value, Transaction from) {
    if (springData != null) {
      remove(id);
      return;
    }
    try {
      unlessUnavailable(() -> cache.replace(id, value));
    } catch (GuardException e) {
      if (!isNotStorable(e)) {
        throw e;
      }
      remove(id);
    }
  }

  @Override
  protected void remove(String id) {
    unlessUnavailable(() -> cache.invalidate(id));
    if (springData != null) {
      // Only a plain key is sure to have the same spelling there.
      unlessUnavailable(
          PLAIN_KEY.matcher(id).matches() ? () -> springData.invalidate(id) : springData::clear);
    }
  }

  @Override
  protected void removeAll() {
    unlessUnavailable(cache::clear);
    if (springData != null) {
      unlessUnavailable(springData::clear);
    }
  }

  /** Warns the first time, since such a value is served but never cached. */
  boolean isNotStorable(Throwable error) {
    if (!(NestedExceptionUtils.getMostSpecificCause(error) instanceof JsonCodec.NotStorable why)) {
      return false;
    }
    if (!hasWarned.getAndSet(true)) {
      Errors.LOG.log(
          Level.WARNING,
          "the cache {0} stores no such value; set redis-guard.caches.{0}.format=java. {1}",
          getName(),
          why.getMessage());
    }
    return true;
  }

  static void unlessUnavailable(Runnable write) {
    try {
      write.run();
    } catch (UnavailableException e) {
      Errors.LOG.log(Level.DEBUG, "a write is kept for a retry", e);
    }
  }
}
