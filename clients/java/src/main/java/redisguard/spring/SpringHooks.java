package redisguard.spring;

import static java.util.Objects.requireNonNullElse;

import java.lang.reflect.Method;
import java.util.List;
import java.util.Set;
import java.util.function.Function;
import java.util.stream.Stream;
import org.springframework.aop.framework.Advised;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.beans.factory.annotation.BeanFactoryAnnotationUtils;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.cache.CacheManager;
import org.springframework.cache.annotation.EnableCaching;
import org.springframework.cache.interceptor.AbstractCacheResolver;
import org.springframework.cache.interceptor.BeanFactoryCacheOperationSourceAdvisor;
import org.springframework.cache.interceptor.CacheAspectSupport;
import org.springframework.cache.interceptor.CacheEvictOperation;
import org.springframework.cache.interceptor.CacheInterceptor;
import org.springframework.cache.interceptor.CacheOperation;
import org.springframework.context.annotation.ComponentScan;
import org.springframework.util.ClassUtils;
import redisguard.values.Classes;

/** What a guard's cache manager changes in the application, once its beans exist. */
public final class SpringHooks {
  private SpringHooks() {}

  /** Takes over the cache annotations, and listens to transactions and persistence contexts. */
  public static void install(
      ConfigurableListableBeanFactory beans, Classes classes, Function<Method, Extras> extras) {
    if (Transactions.HAS_LISTENERS) {
      TransactionListener.listenTo(beans);
    }
    if (Transactions.HAS_JPA) {
      PersistenceContexts.listenTo(beans);
    }
    Stream.of(EnableCaching.class, ComponentScan.class)
        .flatMap(annotation -> Stream.of(beans.getBeanNamesForAnnotation(annotation)))
        .<Class<?>>map(name -> ClassUtils.getUserClass(beans.getType(name)))
        .filter(type -> !type.getName().startsWith("org.springframework."))
        .forEach(classes::addApplication);
    var advisors = beans.getBeansOfType(BeanFactoryCacheOperationSourceAdvisor.class).values();
    if (advisors.isEmpty() && beans.getBeanNamesForType(CacheAspectSupport.class).length > 0) {
      throw new IllegalStateException(
          "redis-guard cannot guard @EnableCaching's AspectJ mode. Use its default, with proxies");
    }
    advisors.forEach(advisor -> takeOver(advisor, beans, extras));
  }

  private static void takeOver(
      BeanFactoryCacheOperationSourceAdvisor advisor,
      ConfigurableListableBeanFactory beans,
      Function<Method, Extras> extras) {
    if (advisor.getAdvice() instanceof GuardCacheInterceptor) {
      return;
    }
    if (advisor.getAdvice().getClass() != CacheInterceptor.class) {
      throw new IllegalStateException(
          "redis-guard cannot guard the cache annotations, since they are served by a "
              + advisor.getAdvice().getClass().getName());
    }
    CacheInterceptor springs = (CacheInterceptor) advisor.getAdvice();
    springs.setErrorHandler(new KeepRefusals(springs.getErrorHandler()));
    var ours = new GuardCacheInterceptor(springs, beans, extras);
    advisor.setAdvice(ours);
    // A proxy keeps the advice of each method that has been called, until its advisors change.
    for (String name : beans.getSingletonNames()) {
      boolean isProduct = beans.isFactoryBean(name) && beans.isSingleton(name);
      Object bean = isProduct ? beans.getBean(name) : beans.getSingleton(name);
      if (bean instanceof Advised proxy && proxy.indexOf(advisor) >= 0) {
        proxy.replaceAdvisor(advisor, advisor);
      }
    }
    BeanMethods.of(beans).forEach(found -> prepare(found, ours, beans, extras));
  }

  /** Makes a method's caches, which then know its classes and its tags before the first call. */
  private static void prepare(
      BeanMethods.Found found,
      GuardCacheInterceptor interceptor,
      BeanFactory beans,
      Function<Method, Extras> extras) {
    var operations =
        interceptor.getCacheOperationSource().getCacheOperations(found.method(), found.type());
    for (CacheOperation operation : requireNonNullElse(operations, List.<CacheOperation>of())) {
      CacheManager manager = managerOf(operation, interceptor, beans);
      for (String name : manager == null ? Set.<String>of() : operation.getCacheNames()) {
        if (manager.getCache(name) instanceof SpringCache cache) {
          CachedMethod method = new CachedMethod(found.method(), found.type(), extras);
          if (!(operation instanceof CacheEvictOperation)) {
            method.view(cache);
          }
        }
      }
    }
  }

  /** Null if a resolver chooses at each call. */
  private static CacheManager managerOf(
      CacheOperation operation, GuardCacheInterceptor interceptor, BeanFactory beans) {
    if (!operation.getCacheManager().isEmpty()) {
      return BeanFactoryAnnotationUtils.qualifiedBeanOfType(
          beans, CacheManager.class, operation.getCacheManager());
    }
    return operation.getCacheResolver().isEmpty()
            && interceptor.getCacheResolver() instanceof AbstractCacheResolver resolver
        ? resolver.getCacheManager()
        : null;
  }
}
