package redisguard.boot;

import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.Tags;
import io.micrometer.core.instrument.binder.cache.CacheMeterBinder;

/** The {@code cache.*} meters, with the tags that Actuator gives other caches. */
final class UsualMeters extends CacheMeterBinder<StarterCache> {
  private final StarterCache cache;

  UsualMeters(StarterCache cache) {
    super(
        cache, cache.getName(), Tags.of("cache.manager", "cacheManager", "name", cache.getName()));
    this.cache = cache;
  }

  @Override
  protected long hitCount() {
    return cache.hits.sum();
  }

  @Override
  protected Long missCount() {
    return cache.misses.sum();
  }

  @Override
  protected long putCount() {
    return cache.puts.sum();
  }

  @Override
  protected Long evictionCount() {
    return cache.evictions.sum();
  }

  /** It would take a scan of Redis. */
  @Override
  protected Long size() {
    return null;
  }

  @Override
  protected void bindImplementationSpecificMetrics(MeterRegistry registry) {}
}
