package redisguard.boot;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import io.micrometer.core.instrument.FunctionCounter;
import io.micrometer.core.instrument.FunctionTimer;
import io.micrometer.core.instrument.Gauge;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.TimeGauge;
import io.micrometer.core.instrument.binder.BaseUnits;
import io.micrometer.core.instrument.binder.MeterBinder;
import java.util.Locale;
import redisguard.Guard;
import redisguard.Status;

/** Reports the client's counts, and each cache's, to Micrometer. */
record GuardMeters(Guard guard, StarterCacheManager caches) implements MeterBinder {
  @Override
  public void bindTo(MeterRegistry registry) {
    Gauge.builder("redis.guard.outage", guard, it -> it.isInOutage() ? 1 : 0).register(registry);
    Gauge.builder("redis.guard.writes.pending", guard, Guard::pendingWrites).register(registry);
    FunctionCounter.builder("redis.guard.writes.dropped", guard, Guard::droppedWrites)
        .register(registry);
    caches.watch(cache -> bind(registry, cache));
  }

  private static void bind(MeterRegistry registry, StarterCache cache) {
    String[] tags = {"cache", cache.getName()};
    new UsualMeters(cache).bindTo(registry);
    FunctionCounter.builder("redis.guard.declined", cache, it -> it.declined.sum())
        .tags(tags)
        .register(registry);
    for (Status status : Status.values()) {
      FunctionCounter.builder("redis.guard.reads", cache, it -> it.counts().reads().get(status))
          .tags(tags)
          .tag("outcome", status.name().toLowerCase(Locale.ROOT))
          .register(registry);
    }
    FunctionTimer.builder(
            "redis.guard.loads",
            cache,
            it -> it.counts().loads(),
            it -> it.counts().loadTime().toNanos(),
            NANOSECONDS)
        .tags(tags)
        .register(registry);
    FunctionCounter.builder("redis.guard.failures", cache, it -> it.counts().failedLoads())
        .tags(tags)
        .register(registry);
    FunctionCounter.builder("redis.guard.unconfirmed", cache, it -> it.counts().unconfirmed())
        .tags(tags)
        .register(registry);
    FunctionCounter.builder("redis.guard.probes", cache, it -> it.counts().probes())
        .tags(tags)
        .register(registry);
    bindCopy(registry, cache, tags);
  }

  private static void bindCopy(MeterRegistry registry, StarterCache cache, String[] tags) {
    FunctionCounter.builder(
            "redis.guard.copy.rejections", cache, it -> it.counts().localRejections())
        .tags(tags)
        .register(registry);
    FunctionCounter.builder("redis.guard.copy.syncs", cache, it -> it.counts().syncs())
        .tags(tags)
        .register(registry);
    Gauge.builder("redis.guard.copy.size", cache, it -> it.counts().copyBytes())
        .baseUnit(BaseUnits.BYTES)
        .tags(tags)
        .register(registry);
    TimeGauge.builder(
            "redis.guard.copy.age",
            cache,
            NANOSECONDS,
            it -> it.counts().copyAge().map(age -> (double) age.toNanos()).orElse(Double.NaN))
        .tags(tags)
        .register(registry);
  }
}
