package redisguard.boot;

import java.util.Optional;
import redisguard.CacheOptions;
import redisguard.Codec;

/** A bean that sets what properties cannot: a filter's source, a probe, own errors or a codec. */
@FunctionalInterface
public interface GuardCacheCustomizer {
  CacheOptions customize(String cacheName, CacheOptions options);

  /** For a cache whose values other languages read too. Empty leaves the usual format. */
  default Optional<Codec<?>> codec(String cacheName) {
    return Optional.empty();
  }
}
