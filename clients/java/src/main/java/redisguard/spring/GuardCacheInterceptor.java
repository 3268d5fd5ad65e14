package redisguard.spring;

import static java.util.Objects.requireNonNullElse;

import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Function;
import java.util.function.Supplier;
import org.aopalliance.intercept.MethodInvocation;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.cache.Cache;
import org.springframework.cache.interceptor.CacheInterceptor;
import org.springframework.cache.interceptor.CacheOperation;
import org.springframework.cache.interceptor.CacheOperationInvoker;
import org.springframework.cache.interceptor.CacheableOperation;
import org.springframework.context.expression.AnnotatedElementKey;
import org.springframework.util.function.SingletonSupplier;

/**
 * Takes the place of Spring's interceptor, which reads, calls and writes in unguarded steps. Spring
 * still serves other managers' caches.
 */
@SuppressWarnings("serial")
final class GuardCacheInterceptor extends CacheInterceptor {
  private final Function<Method, Extras> extras;
  private final AsyncCalls async;
  private final Map<AnnotatedElementKey, Plan> plans = new ConcurrentHashMap<>();

  /** Its details are worked out only once one of its caches is ours. */
  private record Plan(List<CacheOperationMetadata> operations, Supplier<CachedMethod> details) {}

  GuardCacheInterceptor(
      CacheInterceptor springs, BeanFactory beans, Function<Method, Extras> extras) {
    this.extras = extras;
    async = new AsyncCalls(beans);
    setBeanFactory(beans);
    setCacheOperationSource(springs.getCacheOperationSource());
    configure(
        springs::getErrorHandler, springs::getKeyGenerator, springs::getCacheResolver, () -> null);
    afterSingletonsInstantiated();
  }

  @Override
  public Object invoke(MethodInvocation invocation) throws Throwable {
    Plan plan = plan(invocation.getMethod(), Invocations.targetClass(invocation));
    List<Step> steps = new ArrayList<>(plan.operations.size());
    boolean hasWrites = false;
    for (CacheOperationMetadata operation : plan.operations) {
      Context context = new Context(operation, invocation.getArguments(), invocation.getThis());
      if (context.isOurs()) {
        steps.add(context);
        hasWrites |= !(context.getOperation() instanceof CacheableOperation);
      }
    }
    if (steps.isEmpty()) {
      return super.invoke(invocation);
    }
    CachedMethod method = plan.details.get();
    Object[] arguments = invocation.getArguments();
    Callable<Object> proceed = () -> Invocations.proceed(invocation, arguments);
    Callable<Object> ours = () -> method.read(steps, arguments, proceed, async);
    boolean isAllOurs = steps.size() == plan.operations.size();
    Callable<Object> read = isAllOurs ? ours : () -> throughSprings(invocation, ours);
    return hasWrites
        ? method.returns.write(
            read, () -> new MethodWrites(method, steps, getErrorHandler(), isAllOurs), async)
        : read.call();
  }

  private Object throughSprings(MethodInvocation invocation, Callable<Object> ours)
      throws Exception {
    CacheOperationInvoker invoker =
        () -> {
          try {
            return ours.call();
          } catch (Exception e) {
            throw new CacheOperationInvoker.ThrowableWrapper(e);
          }
        };
    try {
      return execute(
          invoker, invocation.getThis(), invocation.getMethod(), invocation.getArguments());
    } catch (CacheOperationInvoker.ThrowableWrapper e) {
      throw (Exception) e.getOriginal();
    }
  }

  private Plan plan(Method method, Class<?> target) {
    var key = new AnnotatedElementKey(method, target);
    Plan known = plans.get(key);
    if (known != null) {
      return known;
    }
    Plan plan =
        new Plan(
            getCacheOperationSource().getCacheOperations(method, target).stream()
                .map(operation -> getCacheOperationMetadata(operation, method, target))
                .toList(),
            SingletonSupplier.of(() -> new CachedMethod(method, target, extras)));
    return requireNonNullElse(plans.putIfAbsent(key, plan), plan);
  }

  @Override
  protected Context getOperationContext(
      CacheOperation operation, Method method, Object[] args, Object target, Class<?> targetClass) {
    return new Context(getCacheOperationMetadata(operation, method, targetClass), args, target);
  }

  private final class Context extends CacheOperationContext implements Step {
    Context(CacheOperationMetadata metadata, Object[] args, Object target) {
      super(metadata, args, target);
    }

    boolean isOurs() {
      for (Cache cache : getCaches()) {
        if (!(cache instanceof SpringCache)) {
          return false;
        }
      }
      return true;
    }

    /** So Spring leaves our caches alone. */
    @Override
    protected boolean isConditionPassing(Object result) {
      return !isOurs() && super.isConditionPassing(result);
    }

    @Override
    @SuppressWarnings("unchecked")
    public Collection<SpringCache> caches() {
      return (Collection<SpringCache>) getCaches();
    }

    @Override
    public boolean applies(Object result) {
      return super.isConditionPassing(result);
    }

    @Override
    public boolean stores(Object result) {
      return canPutToCache(result);
    }

    @Override
    public Object key(Object result) {
      Object key = generateKey(result);
      if (key == null) {
        throw new IllegalArgumentException("the cache key is null for " + getOperation());
      }
      return key;
    }
  }
}
