package redisguard.boot;

import redisguard.CacheOptions;

/** A bean that sets what properties cannot: a filter's source, a probe, or own errors. */
@FunctionalInterface
public interface GuardCacheCustomizer {
  CacheOptions customize(String cacheName, CacheOptions options);
}
