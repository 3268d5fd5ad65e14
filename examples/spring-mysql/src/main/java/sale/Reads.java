package sale;

import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.springframework.cache.annotation.Cacheable;
import org.springframework.stereotype.Service;
import redisguard.boot.CacheableBatch;

/** Each key is spelt as follow.toml spells that table's id. */
@Service
class Reads {
  private final Rows rows;

  Reads(Rows rows) {
    this.rows = rows;
  }

  @CacheableBatch("item")
  public Map<Long, Rows.Item> items(List<Long> ids) {
    return rows.items(ids);
  }

  @Cacheable(cacheNames = "order", key = "#customer + ':' + #number")
  public Optional<Rows.Order> order(long customer, long number) {
    return rows.order(customer, number);
  }

  /** Never older than the last commit, since application.yaml sets max-staleness to 0. */
  @Cacheable("payment")
  public Optional<Rows.Payment> payment(long id) {
    return rows.payment(id);
  }
}
