package redisguard.benchmark;

import org.springframework.boot.Banner;
import org.springframework.boot.autoconfigure.ImportAutoConfiguration;
import org.springframework.boot.autoconfigure.cache.CacheAutoConfiguration;
import org.springframework.boot.autoconfigure.data.redis.RedisAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.cache.annotation.EnableCaching;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.transaction.PlatformTransactionManager;
import redisguard.boot.GuardAutoConfiguration;

/** Each side as Boot sets it up, with its default of Java serialization and a TTL of an hour. */
final class Applications {
  private Applications() {}

  @EnableCaching
  static class Common {
    @Bean
    PlatformTransactionManager transactionManager() {
      return new NoDatabase();
    }
  }

  @ImportAutoConfiguration(GuardAutoConfiguration.class)
  static class Starter {}

  @ImportAutoConfiguration({RedisAutoConfiguration.class, CacheAutoConfiguration.class})
  static class SpringData {}

  static ConfigurableApplicationContext starter(String url, int localCache) {
    return run(Starter.class, url, "redis-guard.local-cache=" + localCache);
  }

  static ConfigurableApplicationContext springData(String url) {
    return run(SpringData.class, url, "spring.cache.type=redis");
  }

  private static ConfigurableApplicationContext run(Class<?> side, String url, String setting) {
    return new SpringApplicationBuilder(Common.class, side)
        .bannerMode(Banner.Mode.OFF)
        .properties(
            "logging.level.root=warn",
            "spring.data.redis.url=" + url,
            "spring.cache.redis.time-to-live=1h",
            setting)
        .run();
  }
}
