package redisguard.boot;

import static java.util.Objects.requireNonNullElse;

import io.micrometer.observation.ObservationRegistry;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.springframework.beans.factory.SmartInitializingSingleton;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.cache.CacheManager;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.core.env.Environment;
import redisguard.CacheOptions;
import redisguard.Codec;
import redisguard.Guard;
import redisguard.TagOptions;
import redisguard.spring.BeanMethods;
import redisguard.spring.SpringCache;
import redisguard.spring.SpringHooks;
import redisguard.values.Classes;
import redisguard.values.ObjectCodec;

/** Makes each cache from its properties and the application's customizers. */
final class StarterCacheManager implements CacheManager, SmartInitializingSingleton {
  private final Guard guard;
  private final GuardProperties properties;
  private final Environment environment;
  private final ConfigurableListableBeanFactory beans;
  private final Classes classes = new Classes();
  private final Map<String, StarterCache> caches = new ConcurrentHashMap<>();
  private final List<Consumer<StarterCache>> watchers = new ArrayList<>();

  StarterCacheManager(
      Guard guard,
      GuardProperties properties,
      Environment environment,
      ConfigurableListableBeanFactory beans) {
    this.guard = guard;
    this.properties = properties;
    this.environment = environment;
    this.beans = beans;
  }

  /** The configured caches are made now, so that a mistake shows and a filter is built at once. */
  @Override
  public void afterSingletonsInstantiated() {
    new CacheSettings("", properties, environment).options();
    properties.caches().keySet().forEach(this::getCache);
    SpringHooks.install(
        beans,
        classes,
        method -> new MethodExtras(TagExpressions.ofRows(method, beans), MissingRows.of(method)));
    for (BeanMethods.Found found : BeanMethods.of(beans).toList()) {
      if (AnnotatedElementUtils.hasAnnotation(found.method(), CacheableBatch.class)) {
        BatchInterceptor.plan(found.method(), found.type(), beans);
      }
      if (AnnotatedElementUtils.hasAnnotation(found.method(), EvictTags.class)) {
        EvictTagsInterceptor.plan(found.method(), beans);
      }
    }
  }

  @Override
  public StarterCache getCache(String name) {
    StarterCache known = caches.get(name);
    return known == null ? add(name, create(name)) : known;
  }

  @Override
  public Collection<String> getCacheNames() {
    return Set.copyOf(caches.keySet());
  }

  private synchronized StarterCache add(String name, StarterCache cache) {
    if (caches.putIfAbsent(name, cache) == null) {
      watchers.forEach(watcher -> watcher.accept(cache));
    }
    return caches.get(name);
  }

  /** Tells of every cache, present and future. */
  synchronized void watch(Consumer<StarterCache> watcher) {
    watchers.add(watcher);
    caches.values().forEach(watcher);
  }

  /** A tag covers every cache, so it settles for as long as any of them. */
  void invalidateTag(String tag, Duration soft) {
    Duration usual = requireNonNullElse(properties.defaults().settle(), SpringCache.DEFAULT_SETTLE);
    Duration settle =
        Stream.concat(Stream.of(usual), caches.values().stream().map(StarterCache::settle))
            .max(Comparator.naturalOrder())
            .orElseThrow();
    StarterCache.unlessUnavailable(() -> guard.invalidateTag(tag, new TagOptions(soft, settle)));
  }

  @SuppressWarnings("unchecked")
  private StarterCache create(String name) {
    CacheSettings settings = new CacheSettings(name, properties, environment);
    try {
      CacheOptions options = settings.options();
      var observations = beans.getBeanProvider(ObservationRegistry.class).getIfUnique();
      if (observations != null) {
        options = options.tracer(new ObservingTracer(observations, name));
      }
      Codec<?> codec = new ObjectCodec(classes, Object.class, List.of());
      for (var each : beans.getBeanProvider(GuardCacheCustomizer.class).orderedStream().toList()) {
        options = each.customize(name, options);
        codec = each.codec(name).orElse(codec);
      }
      settings.get(GuardProperties.Cache::type).ifPresent(classes::declare);
      return new StarterCache(
          name,
          guard.cache(SpringCache.withDefaults(options), (Codec<Object>) codec),
          classes,
          properties.moving()
              ? guard.cache(CacheOptions.prefix(settings.springDataPrefix()), Codec.BYTES)
              : null);
    } catch (IllegalArgumentException e) {
      throw new IllegalArgumentException("the cache " + name + ": " + e.getMessage(), e);
    }
  }
}
