package shop;

import java.util.Optional;
import org.springframework.cache.annotation.CacheEvict;
import org.springframework.stereotype.Service;
import org.springframework.transaction.annotation.Transactional;
import redisguard.boot.EvictTags;

@Service
class Checkout {
  private final OrderRows rows;
  private final Coupons coupons;
  private final Cards cards;

  Checkout(OrderRows rows, Coupons coupons, Cards cards) {
    this.rows = rows;
    this.coupons = coupons;
    this.cards = cards;
  }

  /** The card is charged last, so that a declined one rolls everything back. */
  @Transactional
  @CacheEvict(cacheNames = "orders", key = "#id")
  @EvictTags("'customer:' + #result.customer")
  public Order pay(long id, String card, Optional<String> coupon) {
    // Whether it is paid is for the database to say, never a cache.
    OrderRow row = rows.require(id);
    row.markPaid();
    coupon.ifPresent(coupons::redeem);
    cards.charge(card, id, coupon);
    return row.toOrder();
  }
}
