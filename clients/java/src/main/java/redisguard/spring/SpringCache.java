package redisguard.spring;

import static java.time.Duration.ofSeconds;

import java.time.Duration;
import java.util.Optional;
import java.util.concurrent.Callable;
import org.springframework.cache.Cache;
import org.springframework.cache.support.SimpleValueWrapper;
import redisguard.CacheOptions;
import redisguard.GuardedCache;
import redisguard.LoadException;
import redisguard.Transaction;

/** Spring's view of a guarded cache, with the rules for transactions. The starter extends it. */
public class SpringCache implements Cache {
  public static final Duration DEFAULT_SETTLE = ofSeconds(2);

  private final String name;
  protected final GuardedCache<Object> cache;

  /** The cache's options must have been through {@link #withDefaults}. */
  protected SpringCache(String name, GuardedCache<Object> cache) {
    this.name = name;
    this.cache = cache;
  }

  /** A method is refreshed on its caller's thread, since aspects and tenants live there. */
  public static CacheOptions withDefaults(CacheOptions options) {
    return options.orElse(DEFAULT_SETTLE, DatabaseFailures::isOwnError).refreshInline(true);
  }

  @Override
  public String getName() {
    return name;
  }

  @Override
  public Object getNativeCache() {
    return cache;
  }

  /** The cache for this thread to read through, or null if it must go to the database. */
  public GuardedCache<Object> reader() {
    Transaction transaction = Transactions.current();
    if (transaction == null) {
      return cache;
    }
    return Transactions.hasWritten(transaction) ? null : cache.within(transaction);
  }

  /** The id that a key is stored under. */
  public String idOf(Object key) {
    try {
      if (cache.options().hasFilter()) {
        if (KeySpelling.isCompound(key)) {
          throw new IllegalArgumentException(
              "has several parts, but its filter knows rows by one id. Name that, as in"
                  + " key = \"#id\", or use a cache without a filter");
        }
        if (key instanceof String id) {
          return id;
        }
      }
      return KeySpelling.of(key);
    } catch (IllegalArgumentException e) {
      throw new IllegalArgumentException("a key of the cache " + name + " " + e.getMessage(), e);
    }
  }

  @Override
  @SuppressWarnings("unchecked")
  public <T> T get(Object key, Callable<T> loader) {
    String id = idOf(key);
    GuardedCache<Object> reader = reader();
    if (reader == null) {
      try {
        return loader.call();
      } catch (Exception e) {
        throw new ValueRetrievalException(key, loader, e);
      }
    }
    try {
      return (T) reader.get(id, same -> loader.call()).value().orElse(null);
    } catch (LoadException e) {
      throw new ValueRetrievalException(key, loader, e.getCause());
    }
  }

  @Override
  public ValueWrapper get(Object key) {
    String id = idOf(key);
    return Optional.ofNullable(reader())
        .flatMap(reader -> reader.peek(id))
        .map(outcome -> new SimpleValueWrapper(outcome.value().orElse(null)))
        .orElse(null);
  }

  @Override
  @SuppressWarnings("unchecked")
  public <T> T get(Object key, Class<T> type) {
    ValueWrapper wrapper = get(key);
    Object value = wrapper == null ? null : wrapper.get();
    if (value != null && type != null && !type.isInstance(value)) {
      throw new IllegalStateException("the cached value of " + key + " is not a " + type.getName());
    }
    return (T) value;
  }

  @Override
  public void put(Object key, Object value) {
    String id = idOf(key);
    Transaction transaction = Transactions.current();
    Transactions.write(() -> store(id, value, transaction), () -> remove(id), false);
  }

  @Override
  public void evict(Object key) {
    String id = idOf(key);
    Transactions.evictAfterCommit(() -> remove(id));
  }

  /** Spring calls this for {@code beforeInvocation}, which must not be put off. */
  @Override
  public boolean evictIfPresent(Object key) {
    String id = idOf(key);
    Transactions.evictNowAndAfterCommit(() -> remove(id));
    return false;
  }

  @Override
  public void clear() {
    Transactions.evictAfterCommit(this::removeAll);
  }

  @Override
  public boolean invalidate() {
    Transactions.evictNowAndAfterCommit(this::removeAll);
    return false;
  }

  /** A put may be the result of a method without sync, read from an old snapshot. */
  protected void store(String id, Object value, Transaction from) {
    Duration settle = cache.options().settleWindow().orElseThrow();
    if (from == null || from.age().compareTo(settle) < 0) {
      cache.put(id, value);
    } else {
      remove(id);
    }
  }

  protected void remove(String id) {
    cache.invalidate(id);
  }

  protected void removeAll() {
    cache.clear();
  }
}
