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
import redisguard.spring.AsyncCalls;
import redisguard.spring.Invocations;
import redisguard.spring.Returns;
import redisguard.spring.Transactions;
import redisguard.spring.Writes;

/** Serves {@link EvictTags}. */
final class EvictTagsInterceptor implements MethodInterceptor {
  private final BeanFactory beans;
  private final Map<Method, Plan> plans = new ConcurrentHashMap<>();

  record Plan(TagExpressions tags, Duration soft, Returns returns, AsyncCalls async) {}

  EvictTagsInterceptor(BeanFactory beans) {
    this.beans = beans;
  }

  @Override
  public Object invoke(MethodInvocation invocation) throws Throwable {
    Plan plan = plans.computeIfAbsent(Invocations.method(invocation), it -> plan(it, beans));
    StarterCacheManager caches = beans.getBean(StarterCacheManager.class);
    Object[] arguments = invocation.getArguments();
    Writes evictions =
        result -> {
          for (String tag : Set.copyOf(plan.tags.evaluate(arguments, result))) {
            Transactions.evictAfterCommit(() -> caches.invalidateTag(tag, plan.soft));
          }
        };
    return plan.returns.write(
        () -> Invocations.proceed(invocation, arguments), () -> evictions, plan.async);
  }

  static Plan plan(Method method, BeanFactory beans) {
    EvictTags evict = AnnotatedElementUtils.findMergedAnnotation(method, EvictTags.class);
    return new Plan(
        TagExpressions.parse(method, evict.value(), beans),
        evict.soft().isEmpty() ? null : DurationStyle.detectAndParse(evict.soft()),
        Returns.of(method),
        new AsyncCalls(beans));
  }
}
