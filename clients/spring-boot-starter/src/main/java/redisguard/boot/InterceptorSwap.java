package redisguard.boot;

import org.springframework.beans.factory.BeanFactory;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.cache.interceptor.CacheInterceptor;
import org.springframework.core.PriorityOrdered;

/** Puts our interceptor in the place of Spring's, before any proxy has taken that. */
record InterceptorSwap(BeanFactory beans) implements BeanPostProcessor, PriorityOrdered {
  @Override
  public Object postProcessBeforeInitialization(Object bean, String name) {
    return bean.getClass() == CacheInterceptor.class
        ? new GuardCacheInterceptor((CacheInterceptor) bean, beans)
        : bean;
  }

  @Override
  public int getOrder() {
    return LOWEST_PRECEDENCE;
  }
}
