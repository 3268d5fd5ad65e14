package redisguard.spring;

import static java.util.Objects.requireNonNull;

import java.util.Collection;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentMap;
import org.springframework.beans.factory.SmartInitializingSingleton;
import org.springframework.cache.Cache;
import org.springframework.cache.CacheManager;
import org.springframework.context.ApplicationContext;
import org.springframework.context.ApplicationContextAware;
import org.springframework.core.serializer.support.SerializationDelegate;
import org.springframework.util.ClassUtils;
import redisguard.CacheOptions;
import redisguard.Codec;
import redisguard.Guard;
import redisguard.GuardedCache;

/** Guards {@code @Cacheable(sync = true)} and {@code @CacheEvict}. */
public final class GuardCacheManager
    implements CacheManager, ApplicationContextAware, SmartInitializingSingleton {
  private final Guard guard;
  private final Codec<Object> codec;
  private final ConcurrentMap<String, Cache> caches = new ConcurrentHashMap<>();
  private ApplicationContext context;

  /** Stores values by Java serialization, under the prefix {@code name:}. */
  public GuardCacheManager(Guard guard) {
    this(guard, javaSerialization());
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
  public void setApplicationContext(ApplicationContext context) {
    this.context = context;
  }

  @Override
  public void afterSingletonsInstantiated() {
    SpringHooks.install(context);
  }

  private static Cache adapt(String name, GuardedCache<Object> cache) {
    return new SpringCache(name, cache.withOptions(SpringCache.withDefaults(cache.options())));
  }

  /** The codec that this manager uses by default. */
  public static Codec<Object> javaSerialization() {
    var delegate = new SerializationDelegate(ClassUtils.getDefaultClassLoader());
    return Codec.of(delegate::serializeToByteArray, delegate::deserializeFromByteArray);
  }
}
