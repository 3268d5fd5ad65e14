package redisguard;

import java.time.Duration;
import java.util.List;
import org.springframework.context.ApplicationContext;

class StarterTransactionTest extends TransactionRules {
  @Override
  ApplicationContext startWith(Duration settle) {
    return start(
        List.of(Orders.class),
        "redis-guard.caches.order.prefix=order:",
        "redis-guard.caches.order.filter=orders",
        "redis-guard.defaults.settle=" + settle);
  }
}
