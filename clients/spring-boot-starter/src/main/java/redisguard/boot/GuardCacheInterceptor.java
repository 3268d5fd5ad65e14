package redisguard.boot;

import java.lang.reflect.Method;
import java.util.Collection;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Predicate;
import org.aopalliance.intercept.MethodInvocation;
import org.springframework.aop.support.AopUtils;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.cache.Cache;
import org.springframework.cache.interceptor.CacheInterceptor;
import org.springframework.cache.interceptor.CacheOperation;
import org.springframework.cache.interceptor.CacheOperationInvoker;
import org.springframework.cache.interceptor.CachePutOperation;
import org.springframework.cache.interceptor.CacheableOperation;
import org.springframework.context.expression.AnnotatedElementKey;
import org.springframework.core.ResolvableType;
import org.springframework.core.task.TaskDecorator;
import org.springframework.util.StringUtils;
import reactor.core.publisher.Mono;
import redisguard.GuardedCache;

/**
 * Takes the place of Spring's interceptor, which without {@code sync} reads, calls and writes in
 * three unguarded steps. Spring still does the puts, the evictions and other managers' caches.
 */
@SuppressWarnings("serial")
final class GuardCacheInterceptor extends CacheInterceptor {
  private final BeanFactory beans;
  private final Map<AnnotatedElementKey, Plan> plans = new ConcurrentHashMap<>();

  /** Null until the application's beans exist. Spring caches nothing before then. */
  private volatile AsyncCalls async;

  private record Plan(Returns returns, ResolvableType rowType, CachedCall.Extras extras) {}

  GuardCacheInterceptor(CacheInterceptor springs, BeanFactory beans) {
    this.beans = beans;
    setBeanFactory(beans);
    setCacheOperationSource(springs.getCacheOperationSource());
    configure(
        springs::getErrorHandler, springs::getKeyGenerator, springs::getCacheResolver, () -> null);
  }

  @Override
  public void afterSingletonsInstantiated() {
    super.afterSingletonsInstantiated();
    async = new AsyncCalls(beans.getBeanProvider(TaskDecorator.class).getIfUnique(() -> it -> it));
  }

  @Override
  public Object invoke(MethodInvocation invocation) throws Throwable {
    CacheOperationInvoker invoker =
        () -> {
          try {
            Context context = async == null ? null : guardedRead(invocation);
            return context == null ? invocation.proceed() : read(invocation, context);
          } catch (Throwable e) {
            throw new CacheOperationInvoker.ThrowableWrapper(e);
          }
        };
    try {
      return execute(
          invoker, invocation.getThis(), invocation.getMethod(), invocation.getArguments());
    } catch (CacheOperationInvoker.ThrowableWrapper e) {
      throw e.getOriginal();
    }
  }

  /** The first of our reads whose condition passes. Null if there is none, or a put is due. */
  private Context guardedRead(MethodInvocation invocation) {
    Method method = invocation.getMethod();
    Class<?> target = Invocations.targetClass(invocation);
    Context first = null;
    for (CacheOperation operation : getCacheOperationSource().getCacheOperations(method, target)) {
      Context context =
          getOperationContext(
              operation, method, invocation.getArguments(), invocation.getThis(), target);
      if (operation instanceof CachePutOperation
          && (operation.getCondition().contains("#result") || context.passes())) {
        return null;
      }
      if (first == null && context.isGuardedRead() && context.passes()) {
        first = context;
      }
    }
    return first;
  }

  private Object read(MethodInvocation invocation, Context context) throws Exception {
    Plan plan = context.plan;
    StarterCache cache = (StarterCache) context.getCaches().iterator().next();
    Object[] arguments = invocation.getArguments();
    CachedCall call =
        new CachedCall(cache, cache.idOf(context.key()), arguments, plan.extras, context.unless());
    Callable<Object> method = () -> Invocations.proceed(invocation, arguments);
    GuardedCache<Object> reader = cache.reader();
    if (plan.returns == Returns.PLAIN) {
      return call.read(reader, method);
    } else if (plan.returns == Returns.OPTIONAL) {
      return Optional.ofNullable(
          call.read(
              reader, () -> method.call() instanceof Optional<?> it ? it.orElse(null) : null));
    } else if (reader != cache.getNativeCache()) {
      // The method must stay on the thread of its transaction.
      return method.call();
    }
    return switch (plan.returns) {
      case FUTURE -> async.future(call, reader, method);
      case MONO -> async.mono(call, reader, () -> (Mono<?>) method.call());
      default -> async.flux(call, reader, method);
    };
  }

  @Override
  protected Context getOperationContext(
      CacheOperation operation, Method method, Object[] args, Object target, Class<?> targetClass) {
    Plan plan =
        plans.computeIfAbsent(
            new AnnotatedElementKey(method, targetClass), key -> plan(method, targetClass));
    return new Context(
        getCacheOperationMetadata(operation, method, targetClass), args, target, plan);
  }

  private Plan plan(Method declared, Class<?> target) {
    Method method = AopUtils.getMostSpecificMethod(declared, target);
    return new Plan(
        Returns.of(method),
        Returns.rowType(method, target),
        new CachedCall.Extras(TagExpressions.ofRows(method, beans), MissingRows.of(method)));
  }

  private final class Context extends CacheOperationContext {
    private final Plan plan;

    Context(CacheOperationMetadata metadata, Object[] args, Object target, Plan plan) {
      super(metadata, args, target);
      this.plan = plan;
    }

    @Override
    protected Collection<? extends Cache> getCaches() {
      return super.getCaches().stream()
          .map(cache -> cache instanceof StarterCache ours ? ours.of(plan.rowType) : cache)
          .toList();
    }

    boolean isGuardedRead() {
      return getOperation() instanceof CacheableOperation
          && super.getCaches().stream().allMatch(StarterCache.class::isInstance);
    }

    /** So Spring leaves our reads alone. */
    @Override
    protected boolean isConditionPassing(Object result) {
      return !isGuardedRead() && super.isConditionPassing(result);
    }

    boolean passes() {
      return super.isConditionPassing(null);
    }

    Object key() {
      Object key = generateKey(null);
      if (key == null) {
        throw new IllegalArgumentException("the cache key is null for " + getOperation());
      }
      return key;
    }

    /** Which rows to store. Null for all. */
    Predicate<Object> unless() {
      boolean hasUnless = StringUtils.hasText(((CacheableOperation) getOperation()).getUnless());
      return hasUnless ? this::canPutToCache : null;
    }
  }
}
