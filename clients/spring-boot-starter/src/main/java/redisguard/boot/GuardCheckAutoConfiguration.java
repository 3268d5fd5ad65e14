package redisguard.boot;

import java.util.List;
import java.util.function.Predicate;
import org.springframework.beans.factory.SmartInitializingSingleton;
import org.springframework.beans.factory.annotation.AnnotatedBeanDefinition;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.cache.CacheManager;
import org.springframework.cache.annotation.AnnotationCacheOperationSource;
import org.springframework.cache.interceptor.CacheAspectSupport;
import org.springframework.cache.support.NoOpCacheManager;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.core.env.Environment;
import org.springframework.util.ClassUtils;
import redisguard.spring.BeanMethods;

/** Stops an application whose annotations would go unguarded, unless it chose another cache. */
@AutoConfiguration
public class GuardCheckAutoConfiguration implements SmartInitializingSingleton {
  private static final String OR_CHOOSE = ", or choose another cache with spring.cache.type";

  private final ConfigurableListableBeanFactory beans;
  private final String chosenType;

  GuardCheckAutoConfiguration(ConfigurableListableBeanFactory beans, Environment environment) {
    this.beans = beans;
    chosenType = environment.getProperty("spring.cache.type", "redis");
  }

  @Override
  public void afterSingletonsInstantiated() {
    if (has(StarterCacheManager.class) || chosenType.equalsIgnoreCase("none")) {
      return;
    }
    List<String> managers = List.of(beans.getBeanNamesForType(CacheManager.class));
    if (!chosenType.equalsIgnoreCase("redis")
        || beans.containsBean("cacheResolver")
        || !managers.stream().allMatch(this::isBoots)) {
      if (!has(NoOpCacheManager.class)) {
        refuse(
            found -> AnnotatedElementUtils.hasAnnotation(found.method(), EvictTags.class),
            "has @EvictTags, which would evict nothing from the application's other cache");
      }
    } else if (has(CacheAspectSupport.class)) {
      throw new IllegalStateException(
          "redis-guard could not take the place of Spring Boot's cache. Put @EnableCaching on a"
              + " class of the application, not on an auto-configuration"
              + OR_CHOOSE);
    } else {
      var annotations = new AnnotationCacheOperationSource(false);
      refuse(
          found ->
              annotations.getCacheOperations(found.method(), found.type()) != null
                  || AnnotatedElementUtils.hasAnnotation(found.method(), CacheableBatch.class),
          "would not be cached. Add @EnableCaching" + OR_CHOOSE);
    }
  }

  private boolean has(Class<?> type) {
    return beans.getBeanNamesForType(type).length > 0;
  }

  private boolean isBoots(String name) {
    return beans.containsBeanDefinition(name)
        && beans.getBeanDefinition(name) instanceof AnnotatedBeanDefinition definition
        && definition.getMetadata().getClassName().startsWith("org.springframework.boot.");
  }

  private void refuse(Predicate<BeanMethods.Found> isWrong, String why) {
    BeanMethods.of(beans)
        .filter(isWrong)
        .findFirst()
        .ifPresent(
            found -> {
              throw new IllegalStateException(
                  "redis-guard: " + ClassUtils.getQualifiedMethodName(found.method()) + " " + why);
            });
  }
}
