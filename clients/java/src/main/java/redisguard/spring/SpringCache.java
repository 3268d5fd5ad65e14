package redisguard.spring;

import java.util.concurrent.Callable;
import org.springframework.cache.Cache;
import org.springframework.cache.support.SimpleValueWrapper;
import org.springframework.util.ClassUtils;
import redisguard.GuardedCache;
import redisguard.LoadException;

/** Spring's view of a guarded cache. */
final class SpringCache implements Cache {
  private static final boolean HAS_TRANSACTIONS =
      ClassUtils.isPresent(
          "org.springframework.transaction.support.TransactionSynchronizationManager",
          SpringCache.class.getClassLoader());

  private final String name;
  private final GuardedCache<Object> cache;

  SpringCache(String name, GuardedCache<Object> cache) {
    this.name = name;
    this.cache = cache;
  }

  @Override
  public String getName() {
    return name;
  }

  @Override
  public Object getNativeCache() {
    return cache;
  }

  @Override
  @SuppressWarnings("unchecked")
  public <T> T get(Object key, Callable<T> loader) {
    try {
      return (T) cache.get(idOf(key), id -> loader.call()).value().orElse(null);
    } catch (LoadException e) {
      throw new ValueRetrievalException(key, loader, e.getCause());
    }
  }

  @Override
  public ValueWrapper get(Object key) {
    return cache
        .peek(idOf(key))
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
    afterCommit(() -> cache.put(id, value));
  }

  @Override
  public void evict(Object key) {
    String id = idOf(key);
    afterCommit(() -> cache.invalidate(id));
  }

  /** Spring calls this for {@code beforeInvocation}, which must not be put off. */
  @Override
  public boolean evictIfPresent(Object key) {
    cache.invalidate(idOf(key));
    return false;
  }

  @Override
  public void clear() {
    afterCommit(cache::clear);
  }

  @Override
  public boolean invalidate() {
    cache.clear();
    return false;
  }

  /** Before the commit, a reader could load the old row again and cache it. */
  private static void afterCommit(Runnable write) {
    if (!HAS_TRANSACTIONS || !Transactions.deferUntilCommit(write)) {
      write.run();
    }
  }

  /** Object's own toString differs between processes, so an eviction would miss its key. */
  private String idOf(Object key) {
    String id = key.toString();
    if (id.equals(key.getClass().getName() + "@" + Integer.toHexString(key.hashCode()))) {
      throw new IllegalArgumentException(
          "a key of the cache "
              + name
              + " needs a toString of its own: "
              + key.getClass().getTypeName());
    }
    return id;
  }
}
