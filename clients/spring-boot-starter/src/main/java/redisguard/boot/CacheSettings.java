package redisguard.boot;

import java.time.Duration;
import java.util.Optional;
import java.util.function.Function;
import org.springframework.boot.context.properties.bind.Binder;
import org.springframework.core.env.Environment;
import org.springframework.util.unit.DataSize;
import redisguard.CacheOptions;

/** One cache's properties, over the defaults, over what was set for Spring Data Redis's cache. */
record CacheSettings(String name, GuardProperties properties, Environment environment) {
  <T> Optional<T> get(Function<GuardProperties.Cache, T> setting) {
    return own(setting).or(() -> Optional.ofNullable(setting.apply(properties.defaults())));
  }

  private <T> Optional<T> own(Function<GuardProperties.Cache, T> setting) {
    return Optional.ofNullable(properties.caches().get(name)).map(setting);
  }

  private <T> Optional<T> springData(String setting, Class<T> type) {
    return Optional.ofNullable(
        Binder.get(environment).bind("spring.cache.redis." + setting, type).orElse(null));
  }

  /** Applications that share a server keep apart by Spring's key prefix, so we take it too. */
  private String applicationPrefix() {
    return springData("key-prefix", String.class).orElse("");
  }

  String springDataPrefix() {
    return applicationPrefix() + name + "::";
  }

  CacheOptions options() {
    if (properties.defaults().prefix() != null || properties.defaults().filter() != null) {
      throw new IllegalArgumentException(
          "redis-guard.defaults cannot have a prefix or a filter, since each belongs to one cache");
    }
    // With no colon left in a name, no cache's prefix begins with another's.
    String escaped = name.replace("%", "%25").replace(":", "%3A");
    String usual = applicationPrefix() + properties.keyPrefix() + escaped + ":";
    CacheOptions options = CacheOptions.prefix(own(GuardProperties.Cache::prefix).orElse(usual));
    options = withTtl(options);
    options = get(GuardProperties.Cache::filter).map(options::filter).orElse(options);
    options = withLocalFilter(options);
    options = get(GuardProperties.Cache::shards).map(options::shards).orElse(options);
    options = get(GuardProperties.Cache::version).map(options::version).orElse(options);
    options = get(GuardProperties.Cache::stale).map(options::stale).orElse(options);
    options = get(GuardProperties.Cache::early).map(options::early).orElse(options);
    options = get(GuardProperties.Cache::nullTtl).map(options::nullTtl).orElse(options);
    options = get(GuardProperties.Cache::lease).map(options::lease).orElse(options);
    options = get(GuardProperties.Cache::loadTimeout).map(options::loadTimeout).orElse(options);
    options = get(GuardProperties.Cache::settle).map(options::settle).orElse(options);
    options = get(GuardProperties.Cache::maxStaleness).map(options::maxStaleness).orElse(options);
    options = get(GuardProperties.Cache::maxWait).map(options::maxWait).orElse(options);
    return get(GuardProperties.Cache::backoff).map(options::backoff).orElse(options);
  }

  private CacheOptions withLocalFilter(CacheOptions options) {
    options = get(GuardProperties.Cache::syncInterval).map(options::syncInterval).orElse(options);
    options =
        get(GuardProperties.Cache::localFilterMaxBytes)
            .map(DataSize::toBytes)
            .map(options::localFilterMaxBytes)
            .orElse(options);
    // The defaults are only for caches with a filter. A cache's own setting with none is a mistake.
    boolean isOn =
        wantsLocalFilter(properties.caches().get(name))
            .orElse(options.hasFilter() && wantsLocalFilter(properties.defaults()).orElse(false));
    return isOn
        ? options.localFilter(get(GuardProperties.Cache::localFilterMaxAge).orElse(Duration.ZERO))
        : options;
  }

  /** Empty if these settings do not say. */
  private static Optional<Boolean> wantsLocalFilter(GuardProperties.Cache settings) {
    Optional<GuardProperties.Cache> given = Optional.ofNullable(settings);
    return given
        .map(GuardProperties.Cache::localFilter)
        .or(() -> given.map(GuardProperties.Cache::localFilterMaxAge).map(age -> true));
  }

  private CacheOptions withTtl(CacheOptions options) {
    Optional<Duration> ttl =
        get(GuardProperties.Cache::ttl)
            .or(() -> springData("time-to-live", Duration.class).filter(it -> it.toMillis() > 0));
    Optional<Duration> jitter = get(GuardProperties.Cache::jitter);
    if (jitter.isEmpty()) {
      return ttl.map(options::ttl).orElse(options);
    }
    return options.ttl(
        ttl.orElseThrow(() -> new IllegalArgumentException("jitter needs a ttl")), jitter.get());
  }
}
