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
import redisguard.spring.Invocations;
import redisguard.spring.Transactions;

/** Serves {@link CacheableBatch}. */
final class BatchInterceptor implements MethodInterceptor {
  private final BeanFactory beans;
  private final Map<AnnotatedElementKey, Plan> plans = new ConcurrentHashMap<>();

  record Plan(
      StarterCache cache, GuardedCache<Object> view, TagExpressions tags, boolean takesSet) {}

  BatchInterceptor(BeanFactory beans) {
    this.beans = beans;
  }

  @Override
  public Object invoke(MethodInvocation invocation) throws Throwable {
    Class<?> target = Invocations.targetClass(invocation);
    var key = new AnnotatedElementKey(invocation.getMethod(), target);
    Plan plan =
        plans.computeIfAbsent(key, it -> plan(Invocations.method(invocation), target, beans));
    GuardedCache<Object> reader = plan.cache.reader(plan.view);
    if (reader == null) {
      return invocation.proceed();
    }
    Map<String, Object> keys = new LinkedHashMap<>();
    ((Collection<?>) invocation.getArguments()[0]).forEach(it -> keys.put(plan.cache.idOf(it), it));
    Map<String, Object> loaded = new HashMap<>();
    BatchLoader<Object> load =
        ids -> {
          Transactions.requireNothingUnsaved();
          ids.forEach(id -> loaded.put(id, null));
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
              (id, outcome) -> {
                plan.cache.count(outcome.status(), loaded.containsKey(id));
                Object own = loaded.get(id);
                outcome.value().ifPresent(row -> rows.put(keys.get(id), own == null ? row : own));
              });
    } catch (LoadException e) {
      if (plan.cache.declines(e)) {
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

  static Plan plan(Method method, Class<?> target, BeanFactory beans) {
    Class<?>[] parameters = method.getParameterTypes();
    if (parameters.length != 1
        || !List.of(Collection.class, List.class, Set.class).contains(parameters[0])
        || method.getReturnType() != Map.class) {
      throw new IllegalStateException(
          "@CacheableBatch needs a method that takes only a Collection, List or Set of ids, and"
              + " returns a Map by id: "
              + method);
    }
    ResolvableType row = ResolvableType.forMethodReturnType(method, target).getGeneric(1);
    String name = AnnotatedElementUtils.findMergedAnnotation(method, CacheableBatch.class).value();
    StarterCache cache = beans.getBean(StarterCacheManager.class).getCache(name);
    TagExpressions tags = TagExpressions.ofRows(method, beans);
    return new Plan(
        cache, cache.of(row, target, !tags.isEmpty()), tags, parameters[0] == Set.class);
  }
}
