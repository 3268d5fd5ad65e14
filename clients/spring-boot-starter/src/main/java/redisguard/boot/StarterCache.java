package redisguard.boot;

import java.lang.System.Logger.Level;
import java.util.regex.Pattern;
import redisguard.Counts;
import redisguard.GuardedCache;
import redisguard.Transaction;
import redisguard.UnavailableException;
import redisguard.connection.Errors;
import redisguard.spring.SpringCache;
import redisguard.values.Classes;

/** A cache of the starter. An outage fails none of its calls, since failed writes are kept. */
final class StarterCache extends SpringCache {
  private static final Pattern PLAIN_KEY = Pattern.compile("[\\w.:@-]*");

  /** Spring Data Redis's keys for this name. Null unless the application is moving. */
  private final GuardedCache<?> springData;

  StarterCache(
      String name, GuardedCache<Object> cache, Classes classes, GuardedCache<?> springData) {
    super(name, cache, classes);
    this.springData = springData;
  }

  Counts counts() {
    return cache.counts();
  }

  @Override
  public GuardedCache<Object> reader(GuardedCache<Object> view) {
    return springData == null ? super.reader(view) : null;
  }

  @Override
  protected String checkpoint() {
    return springData == null ? super.checkpoint() : null;
  }

  @Override
  public ValueWrapper get(Object key) {
    try {
      return super.get(key);
    } catch (UnavailableException e) {
      return null;
    }
  }

  /** It is taken for the newest, so that a value outlasts an eviction just before it. */
  @Override
  protected void store(String id, byte[] value, Transaction snapshot) {
    if (springData == null) {
      write(() -> raw().replace(id, value));
    } else {
      remove(id);
    }
  }

  @Override
  protected void remove(String id) {
    super.remove(id);
    if (springData != null) {
      // Only a plain key is sure to have the same spelling there.
      write(PLAIN_KEY.matcher(id).matches() ? () -> springData.invalidate(id) : springData::clear);
    }
  }

  @Override
  protected void removeAll() {
    super.removeAll();
    if (springData != null) {
      write(springData::clear);
    }
  }

  @Override
  protected void write(Runnable write) {
    unlessUnavailable(write);
  }

  static void unlessUnavailable(Runnable write) {
    try {
      write.run();
    } catch (UnavailableException e) {
      Errors.LOG.log(Level.DEBUG, "a write is kept for a retry", e);
    }
  }
}
