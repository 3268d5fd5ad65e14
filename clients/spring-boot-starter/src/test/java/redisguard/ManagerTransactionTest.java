package redisguard;

import java.time.Duration;
import java.util.List;
import org.springframework.cache.CacheManager;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.core.env.Environment;
import redisguard.spring.GuardCacheManager;

/** The same rules for an application that declares a GuardCacheManager. */
class ManagerTransactionTest extends TransactionRules {
  static class Caching {
    @Bean
    Guard guard(Environment settings) {
      return patient("redis://127.0.0.1:" + settings.getProperty("spring.data.redis.port"))
          .connect();
    }

    @Bean
    CacheManager cacheManager(Guard guard, Environment settings) {
      return new GuardCacheManager(guard)
          .with("order", FILTERED.settle(settings.getProperty("settle", Duration.class)));
    }
  }

  @Override
  ApplicationContext startWith(Duration settle) {
    return start(List.of(Orders.class, Caching.class), "settle=" + settle);
  }
}
