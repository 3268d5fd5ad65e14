package redisguard.boot;

import static java.util.stream.Collectors.toMap;

import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.aopalliance.intercept.MethodInterceptor;
import org.aopalliance.intercept.MethodInvocation;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.context.expression.AnnotatedElementKey;
import org.springframework.core.ResolvableType;
import org.springframework.core.annotation.AnnotatedElementUtils;
import redisguard.BatchLoader;
import redisguard.GuardedCache;
import redisguard.LoadException;
import redisguard.Tagged;

/** Serves {@link CacheableBatch}. */
final class BatchInterceptor implements MethodInterceptor {
  private final BeanFactory beans;
  private final Map<AnnotatedElementKey, Plan> plans = new ConcurrentHashMap<>();

  private record Plan(StarterCache cache, TagExpressions tags, boolean takesSet) {}

  BatchInterceptor(BeanFactory beans) {
    this.beans = beans;
  }

  @Override
  public Object invoke(MethodInvocation invocation) throws Throwable {
    var key = new AnnotatedElementKey(invocation.getMethod(), Invocations.targetClass(invocation));
    Plan plan = plans.computeIfAbsent(key, same -> plan(invocation));
    GuardedCache<Object> reader = plan.cache.reader();
    if (reader == null) {
      return invocation.proceed();
    }
    Map<String, Object> keys = new LinkedHashMap<>();
    ((Collection<?>) invocation.getArguments()[0]).forEach(it -> keys.put(plan.cache.idOf(it), it));
    Map<String, Object> loaded = new HashMap<>();
    BatchLoader<Object> load =
        ids -> {
          List<Object> missing = new ArrayList<>(ids.stream().map(keys::get).toList());
          Object argument = plan.takesSet ? new LinkedHashSet<>(missing) : missing;
          ((Map<?, ?>) Invocations.proceed(invocation, argument))
              .forEach((id, row) -> loaded.put(plan.cache.idOf(id), row));
          return ids.stream()
              .filter(id -> loaded.get(id) != null)
              .collect(toMap(id -> id, loaded::get));
        };
    Map<Object, Object> rows = new LinkedHashMap<>();
    try {
      (plan.tags.isEmpty()
              ? reader.getMany(keys.keySet(), load)
              : reader.getManyTagged(keys.keySet(), ids -> tag(plan, load.load(ids), keys)))
          .forEach(
              (id, outcome) ->
                  outcome
                      .value()
                      .ifPresent(row -> rows.put(keys.get(id), loaded.getOrDefault(id, row))));
    } catch (LoadException e) {
      if (plan.cache.isNotStorable(e)) {
        return invocation.proceed();
      }
      throw e.getCause();
    }
    return rows;
  }

  /** The expressions see a call for that one id. */
  private static Map<String, Tagged<Object>> tag(
      Plan plan, Map<String, ?> rows, Map<String, Object> keys) {
    Map<String, Tagged<Object>> tagged = new HashMap<>();
    rows.forEach(
        (id, row) -> {
          Object[] arguments = {List.of(keys.get(id))};
          tagged.put(id, Tagged.of(row, plan.tags.evaluate(arguments, row)));
        });
    return tagged;
  }

  private Plan plan(MethodInvocation invocation) {
    Method method = Invocations.method(invocation);
    Class<?>[] parameters = method.getParameterTypes();
    if (parameters.length != 1
        || !List.of(Collection.class, List.class, Set.class).contains(parameters[0])
        || method.getReturnType() != Map.class) {
      throw new IllegalStateException(
          "@CacheableBatch needs a method that takes only a Collection, List or Set of ids, and"
              + " returns a Map by id: "
              + method);
    }
    ResolvableType map =
        ResolvableType.forMethodReturnType(method, Invocations.targetClass(invocation));
    String name = AnnotatedElementUtils.findMergedAnnotation(method, CacheableBatch.class).value();
    return new Plan(
        beans.getBean(StarterCacheManager.class).getCache(name).of(map.getGeneric(1)),
        TagExpressions.ofRows(method, beans),
        parameters[0] == Set.class);
  }
}
