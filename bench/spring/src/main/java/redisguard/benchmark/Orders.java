package redisguard.benchmark;

import java.math.BigDecimal;
import java.time.Instant;
import java.util.List;
import java.util.concurrent.atomic.LongAdder;
import java.util.stream.IntStream;
import org.springframework.cache.annotation.Cacheable;

/** A service whose loads cost next to nothing. */
class Orders {
  static final int LINES = 10;

  private static final List<Line> SAME_LINES =
      IntStream.range(0, LINES)
          .mapToObj(n -> new Line("SKU-" + n, "Item " + n, n + 1, BigDecimal.valueOf(990 + n, 2)))
          .toList();

  private final LongAdder loads = new LongAdder();

  record Line(String sku, String name, int quantity, BigDecimal price) {}

  record Order(long id, String customer, Instant placed, List<Line> lines) {}

  @Cacheable("order")
  public Order find(long id) {
    loads.increment();
    return new Order(id, "customer " + id, Instant.ofEpochSecond(1_800_000_000 + id), SAME_LINES);
  }

  public long loads() {
    return loads.sum();
  }
}
