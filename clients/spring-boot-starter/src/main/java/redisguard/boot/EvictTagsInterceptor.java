package redisguard.boot;

import java.lang.reflect.Method;
import java.time.Duration;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.aopalliance.intercept.MethodInterceptor;
import org.aopalliance.intercept.MethodInvocation;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.boot.convert.DurationStyle;
import org.springframework.core.annotation.AnnotatedElementUtils;
import redisguard.spring.Transactions;

/** Serves {@link EvictTags}. */
final class EvictTagsInterceptor implements MethodInterceptor {
  private final BeanFactory beans;
  private final Map<Method, Plan> plans = new ConcurrentHashMap<>();

  private record Plan(TagExpressions tags, Duration soft, Returns returns) {}

  EvictTagsInterceptor(BeanFactory beans) {
    this.beans = beans;
  }

  @Override
  public Object invoke(MethodInvocation invocation) throws Throwable {
    Plan plan = plans.computeIfAbsent(Invocations.method(invocation), this::plan);
    StarterCacheManager caches = beans.getBean(StarterCacheManager.class);
    return plan.returns.whenDone(
        invocation.proceed(),
        result -> {
          for (String tag : Set.copyOf(plan.tags.evaluate(invocation.getArguments(), result))) {
            Transactions.evictAfterCommit(() -> caches.invalidateTag(tag, plan.soft));
          }
        });
  }

  private Plan plan(Method method) {
    EvictTags evict = AnnotatedElementUtils.findMergedAnnotation(method, EvictTags.class);
    return new Plan(
        TagExpressions.parse(method, evict.value(), beans),
        evict.soft().isEmpty() ? null : DurationStyle.detectAndParse(evict.soft()),
        Returns.of(method));
  }
}
