package redisguard.boot;

import io.micrometer.core.instrument.binder.MeterBinder;
import java.util.Map;
import java.util.TreeMap;
import org.springframework.aop.Advisor;
import org.springframework.aop.support.DefaultPointcutAdvisor;
import org.springframework.aop.support.annotation.AnnotationMatchingPointcut;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.beans.factory.ListableBeanFactory;
import org.springframework.beans.factory.config.BeanDefinition;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnBean;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.autoconfigure.condition.ConditionalOnProperty;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
import org.springframework.boot.health.contributor.Health;
import org.springframework.boot.health.contributor.HealthIndicator;
import org.springframework.boot.ssl.SslBundles;
import org.springframework.cache.CacheManager;
import org.springframework.cache.interceptor.CacheAspectSupport;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Role;
import org.springframework.core.env.Environment;
import redisguard.Guard;
import redisguard.GuardBuilder;

/** Guards the cache annotations of an application that has no cache manager of its own. */
@AutoConfiguration(
    beforeName = {
      "org.springframework.boot.autoconfigure.cache.CacheAutoConfiguration",
      "org.springframework.boot.cache.autoconfigure.CacheAutoConfiguration"
    })
@ConditionalOnBean(CacheAspectSupport.class)
@ConditionalOnMissingBean(value = CacheManager.class, name = "cacheResolver")
@ConditionalOnProperty(name = "spring.cache.type", havingValue = "redis", matchIfMissing = true)
@EnableConfigurationProperties(GuardProperties.class)
public class GuardAutoConfiguration {
  private static final String HEALTH_ENABLED = "management.health.redis-guard.enabled";

  @Bean
  @ConditionalOnMissingBean
  Guard guard(GuardProperties properties, Environment environment, ListableBeanFactory beans) {
    GuardBuilder builder =
        properties.inMemory()
            ? Guard.inMemory()
            : ServiceConnections.address(environment, beans)
                .builder(() -> beans.getBean(SslBundles.class));
    if (properties.localCache() != 0) {
      builder.localCache(properties.localCache());
    }
    return builder
        .absentTtl(properties.absentTtl())
        .outageServing(properties.outageServing())
        .outageLoads(properties.outageLoads())
        .waitingConnections(properties.waitingConnections())
        .pendingWrites(properties.pendingWrites())
        .confirmations(properties.confirmations())
        .replicaWait(properties.replicaWait())
        .confirmWait(properties.confirmWait())
        .confirmInterval(properties.confirmInterval())
        .startInOutage(properties.startInOutage())
        .connect();
  }

  @Bean
  StarterCacheManager cacheManager(
      Guard guard,
      GuardProperties properties,
      Environment environment,
      ConfigurableListableBeanFactory beans) {
    return new StarterCacheManager(guard, properties, environment, beans);
  }

  @Bean
  @Role(BeanDefinition.ROLE_INFRASTRUCTURE)
  static Advisor guardBatchAdvisor(BeanFactory beans) {
    return new DefaultPointcutAdvisor(
        new AnnotationMatchingPointcut(null, CacheableBatch.class, true),
        new BatchInterceptor(beans));
  }

  @Bean
  @Role(BeanDefinition.ROLE_INFRASTRUCTURE)
  static Advisor guardEvictTagsAdvisor(BeanFactory beans) {
    return new DefaultPointcutAdvisor(
        new AnnotationMatchingPointcut(null, EvictTags.class, true),
        new EvictTagsInterceptor(beans));
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(MeterBinder.class)
  static class Metrics {
    @Bean
    MeterBinder guardMeters(Guard guard, StarterCacheManager caches) {
      return new GuardMeters(guard, caches);
    }
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(name = "org.springframework.boot.actuate.health.HealthIndicator")
  @ConditionalOnProperty(name = HEALTH_ENABLED, matchIfMissing = true)
  static class HealthOnBoot3 {
    @Bean
    org.springframework.boot.actuate.health.HealthIndicator redisGuardHealthIndicator(Guard guard) {
      return () ->
          org.springframework.boot.actuate.health.Health.status(status(guard))
              .withDetails(details(guard))
              .build();
    }
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(name = "org.springframework.boot.health.contributor.HealthIndicator")
  @ConditionalOnProperty(name = HEALTH_ENABLED, matchIfMissing = true)
  static class HealthOnBoot4 {
    @Bean
    HealthIndicator redisGuardHealthIndicator(Guard guard) {
      return () -> Health.status(status(guard)).withDetails(details(guard)).build();
    }
  }

  /** Never DOWN, which would take an instance that still serves out of its load balancer. */
  private static String status(Guard guard) {
    return guard.isInOutage() ? "DEGRADED" : "UP";
  }

  private static Map<String, ?> details(Guard guard) {
    return new TreeMap<>(
        Map.of("pendingWrites", guard.pendingWrites(), "droppedWrites", guard.droppedWrites()));
  }
}
