package redisguard.spring;

import static java.util.Objects.requireNonNullElse;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.BiConsumer;
import java.util.function.Consumer;
import org.springframework.cache.Cache;
import org.springframework.cache.interceptor.CacheErrorHandler;
import org.springframework.cache.interceptor.CacheEvictOperation;
import org.springframework.cache.interceptor.CacheOperation;
import org.springframework.cache.interceptor.CachePutOperation;

/** The puts and evictions of one call. None is lost to another's failure. */
final class MethodWrites implements Writes {
  private final CachedMethod method;
  private final List<Step> steps;
  private final CacheErrorHandler errors;

  /** False where the result may come from another manager's cache, and so be old. */
  private final boolean mayStore;

  private final Map<SpringCache, String> checkpoints = new HashMap<>();
  private RuntimeException failure;

  MethodWrites(CachedMethod method, List<Step> steps, CacheErrorHandler errors, boolean mayStore) {
    this.method = method;
    this.steps = steps;
    this.errors = errors;
    this.mayStore = mayStore;
  }

  @Override
  public void before() {
    each(CacheEvictOperation.class, step -> evictIf(isEarly(step), step, null));
    for (Step step : steps) {
      // A checkpoint says nothing of what was read before it.
      if (mayStore && step.mayPut() && !Transactions.hasEarlierSnapshot(method.name)) {
        step.caches().forEach(cache -> checkpoints.computeIfAbsent(cache, SpringCache::checkpoint));
      }
    }
    throwFailure();
  }

  @Override
  public void after(Object row) {
    end(row, false);
  }

  @Override
  public void inDoubt(Object row) {
    checkpoints.clear();
    end(row, true);
  }

  private void end(Object row, boolean repeatsEarly) {
    // Spring unwraps an Optional for a put, but not for an eviction.
    Object result = method.returns == Returns.OPTIONAL ? Optional.ofNullable(row) : row;
    each(CachePutOperation.class, step -> put(step, row));
    each(CacheEvictOperation.class, step -> evictIf(repeatsEarly || !isEarly(step), step, result));
    throwFailure();
  }

  private void each(Class<? extends CacheOperation> kind, Consumer<Step> write) {
    for (Step step : steps) {
      if (kind.isInstance(step.getOperation())) {
        attempt(() -> write.accept(step));
      }
    }
  }

  private static boolean isEarly(Step step) {
    return ((CacheEvictOperation) step.getOperation()).isBeforeInvocation();
  }

  private void put(Step step, Object row) {
    if (step.applies(row) && step.stores(row)) {
      Object key = step.key(row);
      inEachCache(
          step,
          it -> it.putResult(method.view(it), it.idOf(key), row, checkpoints.get(it)),
          (cache, error) -> errors.handleCachePutError(error, cache, key, row));
    }
  }

  private void evictIf(boolean isDue, Step step, Object result) {
    if (!isDue || !step.applies(result)) {
      return;
    }
    if (((CacheEvictOperation) step.getOperation()).isCacheWide()) {
      inEachCache(
          step,
          isEarly(step) ? Cache::invalidate : Cache::clear,
          (cache, error) -> errors.handleCacheClearError(error, cache));
    } else {
      Object key = step.key(result);
      inEachCache(
          step,
          isEarly(step) ? cache -> cache.evictIfPresent(key) : cache -> cache.evict(key),
          (cache, error) -> errors.handleCacheEvictError(error, cache, key));
    }
  }

  private void inEachCache(
      Step step, Consumer<SpringCache> write, BiConsumer<Cache, RuntimeException> handler) {
    for (SpringCache cache : step.caches()) {
      try {
        write.accept(cache);
      } catch (RuntimeException e) {
        attempt(() -> handler.accept(cache, e));
      }
    }
  }

  private void attempt(Runnable write) {
    try {
      write.run();
    } catch (RuntimeException e) {
      failure = requireNonNullElse(failure, e);
    }
  }

  private void throwFailure() {
    if (failure != null) {
      throw failure;
    }
  }
}
