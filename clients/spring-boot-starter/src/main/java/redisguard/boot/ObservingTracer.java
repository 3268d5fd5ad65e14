package redisguard.boot;

import io.micrometer.observation.Observation;
import io.micrometer.observation.ObservationRegistry;
import java.util.concurrent.Callable;
import java.util.function.Function;
import java.util.function.Supplier;
import redisguard.Tracer;

/** Makes an observation of each read of one cache, and inside that of each load. */
record ObservingTracer(ObservationRegistry registry, String cache) implements Tracer {
  @Override
  public <T> T read(Supplier<T> read, Function<T, String> outcome) {
    // Every meter of one name needs the same tags, so a read that throws has an outcome too.
    Observation observation = begin("read").lowCardinalityKeyValue("outcome", "error");
    return observation.observe(
        () -> {
          T result = read.get();
          observation.lowCardinalityKeyValue("outcome", outcome.apply(result));
          return result;
        });
  }

  @Override
  public <T> T load(Callable<T> load) throws Exception {
    return begin("load").observeChecked(load::call);
  }

  private Observation begin(String step) {
    return Observation.createNotStarted("redis.guard." + step, registry)
        .contextualName(step + " " + cache)
        .lowCardinalityKeyValue("cache", cache);
  }
}
