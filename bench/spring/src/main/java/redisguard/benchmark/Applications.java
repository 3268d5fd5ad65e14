package redisguard.benchmark;

import java.time.Duration;
import java.util.Map;
import org.redisson.Redisson;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;
import org.redisson.spring.cache.CacheConfig;
import org.redisson.spring.cache.RedissonSpringCacheManager;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.Banner;
import org.springframework.boot.autoconfigure.ImportAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.boot.data.redis.autoconfigure.DataRedisAutoConfiguration;
import org.springframework.cache.CacheManager;
import org.springframework.cache.annotation.EnableCaching;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.data.redis.cache.RedisCacheConfiguration;
import org.springframework.data.redis.cache.RedisCacheManager;
import org.springframework.data.redis.connection.RedisConnectionFactory;
import org.springframework.data.redis.serializer.JacksonJsonRedisSerializer;
import org.springframework.data.redis.serializer.RedisSerializationContext.SerializationPair;
import org.springframework.transaction.PlatformTransactionManager;
import redisguard.boot.GuardAutoConfiguration;

/** The same service over each cache. */
final class Applications {
  private static final Duration TTL = Duration.ofHours(1);

  private Applications() {}

  @EnableCaching
  static class Common {
    @Bean
    PlatformTransactionManager transactionManager() {
      return new NoDatabase();
    }

    @Bean
    Orders orders() {
      return new Orders();
    }
  }

  @ImportAutoConfiguration(GuardAutoConfiguration.class)
  static class Starter {}

  /** JSON of a known class, which is faster than the serializer that writes class names. */
  @ImportAutoConfiguration(DataRedisAutoConfiguration.class)
  static class SpringData {
    @Bean
    CacheManager cacheManager(RedisConnectionFactory connections) {
      var json = new JacksonJsonRedisSerializer<>(Orders.Order.class);
      return RedisCacheManager.builder(connections)
          .cacheDefaults(
              RedisCacheConfiguration.defaultCacheConfig()
                  .entryTtl(TTL)
                  .serializeValuesWith(SerializationPair.fromSerializer(json)))
          .build();
    }
  }

  /** With its default codec and no TTL, which is its fastest: a hit is then an HGET. */
  static class OnRedisson {
    @Bean(destroyMethod = "shutdown")
    RedissonClient redisson(@Value("${spring.data.redis.url}") String url) {
      Config config = new Config();
      config.useSingleServer().setAddress(url);
      return Redisson.create(config);
    }

    @Bean
    CacheManager cacheManager(RedissonClient redisson) {
      return new RedissonSpringCacheManager(redisson, Map.of("order", new CacheConfig()));
    }
  }

  static ConfigurableApplicationContext run(Class<?> side, String url, int localCache) {
    return new SpringApplicationBuilder(Common.class, side)
        .bannerMode(Banner.Mode.OFF)
        .properties(
            "logging.level.root=warn",
            "spring.data.redis.url=" + url,
            "redis-guard.defaults.ttl=" + TTL,
            "redis-guard.local-cache=" + localCache)
        .run();
  }
}
