package redisguard.spring;

import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Function;
import java.util.function.Predicate;
import org.springframework.aop.support.AopUtils;
import org.springframework.cache.interceptor.CacheableOperation;
import org.springframework.core.ResolvableType;
import org.springframework.util.ClassUtils;
import redisguard.GuardedCache;
import redisguard.LoadException;

/** What is the same for every call of a method with cache annotations. */
final class CachedMethod {
  final Returns returns;
  final String name;
  private final Extras extras;
  private final Class<?> target;
  private final ResolvableType rowType;
  private final Map<SpringCache, GuardedCache<Object>> views = new ConcurrentHashMap<>();

  CachedMethod(Method declared, Class<?> target, Function<Method, Extras> extras) {
    Method method = AopUtils.getMostSpecificMethod(declared, target);
    this.target = target;
    this.extras = extras.apply(method);
    name = ClassUtils.getQualifiedMethodName(method, target);
    returns = Returns.of(method);
    rowType = returns.rowType(method, target);
  }

  GuardedCache<Object> view(SpringCache cache) {
    GuardedCache<Object> known = views.get(cache);
    return known != null
        ? known
        : views.computeIfAbsent(cache, it -> it.of(rowType, target, extras.hasTags()));
  }

  /** Serves the {@code @Cacheable} steps whose conditions pass. */
  Object read(List<Step> steps, Object[] arguments, Callable<Object> method, AsyncCalls async)
      throws Exception {
    List<CachedCall.Place> places = new ArrayList<>(1);
    for (Step step : steps) {
      if (step.mayPut()) {
        return method.call();
      } else if (step.getOperation() instanceof CacheableOperation read && step.applies(null)) {
        Object key = step.key(null);
        Predicate<Object> isStored = read.getUnless().isEmpty() ? null : step::stores;
        for (SpringCache cache : step.caches()) {
          places.add(new CachedCall.Place(cache, view(cache), cache.idOf(key), isStored));
        }
      }
    }
    if (places.isEmpty()) {
      return method.call();
    }
    return returns.read(
        method,
        load -> {
          try {
            return new CachedCall(places, arguments, extras, load).read();
          } catch (LoadException e) {
            throw (Exception) e.getCause();
          }
        },
        async);
  }
}
