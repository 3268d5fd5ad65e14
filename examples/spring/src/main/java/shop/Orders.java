package shop;

import static java.util.stream.Collectors.toMap;

import java.util.List;
import java.util.Map;
import org.springframework.cache.annotation.CacheEvict;
import org.springframework.cache.annotation.Cacheable;
import org.springframework.stereotype.Service;
import org.springframework.transaction.annotation.Transactional;
import redisguard.boot.CacheTags;
import redisguard.boot.CacheableBatch;
import redisguard.boot.EvictTags;
import redisguard.boot.MissingRow;

@Service
class Orders {
  private final OrderRows rows;

  Orders(OrderRows rows) {
    this.rows = rows;
  }

  @Cacheable("orders")
  @MissingRow(NotFound.class)
  public Order find(long id) {
    return rows.require(id).toOrder();
  }

  /** Shares its entries with find, and is called with only the ids that are not cached. */
  @CacheableBatch("orders")
  public Map<Long, Order> findAll(List<Long> ids) {
    return rows.findAllById(ids).stream().map(OrderRow::toOrder).collect(toMap(Order::id, o -> o));
  }

  /** One tag covers all of a customer's lists, so a writer need not know their keys. */
  @Cacheable("order-lists")
  @CacheTags("'customer:' + #customer")
  public List<Order> list(long customer, boolean paid) {
    return rows.findByCustomerAndPaidOrderById(customer, paid).stream()
        .map(OrderRow::toOrder)
        .toList();
  }

  /** An insert needs its eviction too: that is what adds the id to the filter. */
  @Transactional
  @CacheEvict(cacheNames = "orders", key = "#result.id")
  @EvictTags("'customer:' + #customer")
  public Order place(long customer, int cents, String address) {
    return rows.save(new OrderRow(customer, cents, address)).toOrder();
  }

  @Transactional
  @CacheEvict(cacheNames = "orders", key = "#id")
  @EvictTags("'customer:' + #result.customer")
  public Order sendTo(long id, String address) {
    OrderRow row = rows.require(id);
    row.sendTo(address);
    return row.toOrder();
  }
}
