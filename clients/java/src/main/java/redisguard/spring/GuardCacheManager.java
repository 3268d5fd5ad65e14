package redisguard.spring;

import static java.util.Objects.requireNonNull;

import java.util.Collection;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentMap;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.beans.factory.BeanFactoryAware;
import org.springframework.beans.factory.SmartInitializingSingleton;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.cache.Cache;
import org.springframework.cache.CacheManager;
import redisguard.CacheOptions;
import redisguard.Codec;
import redisguard.Guard;
import redisguard.GuardedCache;
import redisguard.values.Classes;
import redisguard.values.ObjectCodec;

/** Guards Spring's cache annotations. It must be a bean. */
public final class GuardCacheManager
    implements CacheManager, BeanFactoryAware, SmartInitializingSingleton {
  private final Guard guard;
  private final Classes classes = new Classes();
  private final Codec<Object> codec;
  private final ConcurrentMap<String, Cache> caches = new ConcurrentHashMap<>();
  private ConfigurableListableBeanFactory beans;

  /** Stores values by their fields, under the prefix {@code name:}. */
  public GuardCacheManager(Guard guard) {
    this.guard = requireNonNull(guard, "guard");
    codec = new ObjectCodec(classes, Object.class, List.of());
  }

  /** Stores values with this codec, under the prefix {@code name:}. */
  public GuardCacheManager(Guard guard, Codec<Object> codec) {
    this.guard = requireNonNull(guard, "guard");
    this.codec = requireNonNull(codec, "codec");
  }

  /** Gives one cache name its own prefix, filter and times. */
  public GuardCacheManager with(String name, CacheOptions options) {
    return with(name, guard.cache(options, codec));
  }

  /** Backs one cache name with a cache that the application also uses directly. */
  @SuppressWarnings("unchecked")
  public GuardCacheManager with(String name, GuardedCache<?> cache) {
    caches.put(name, adapt(name, (GuardedCache<Object>) cache));
    return this;
  }

  @Override
  public Cache getCache(String name) {
    return caches.computeIfAbsent(
        name, same -> adapt(name, guard.cache(CacheOptions.prefix(name + ":"), codec)));
  }

  @Override
  public Collection<String> getCacheNames() {
    return Set.copyOf(caches.keySet());
  }

  @Override
  public void setBeanFactory(BeanFactory beans) {
    this.beans = (ConfigurableListableBeanFactory) beans;
  }

  @Override
  public void afterSingletonsInstantiated() {
    SpringHooks.install(beans, classes, method -> Extras.NONE);
  }

  private Cache adapt(String name, GuardedCache<Object> cache) {
    CacheOptions options = SpringCache.withDefaults(cache.options());
    return new SpringCache(name, cache.withOptions(options), classes);
  }
}
