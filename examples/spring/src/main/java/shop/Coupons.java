package shop;

import java.util.Optional;
import org.springframework.cache.annotation.CacheEvict;
import org.springframework.cache.annotation.Cacheable;
import org.springframework.http.HttpStatus;
import org.springframework.stereotype.Service;
import org.springframework.transaction.annotation.Transactional;
import org.springframework.web.server.ResponseStatusException;

@Service
class Coupons {
  private final CouponRows rows;

  Coupons(CouponRows rows) {
    this.rows = rows;
  }

  @Cacheable("coupons")
  public Optional<Coupon> find(String code) {
    return rows.findById(code).map(CouponRow::toCoupon);
  }

  @Transactional
  @CacheEvict("coupons")
  public void redeem(String code) {
    if (rows.useOnce(code) == 0) {
      throw new ResponseStatusException(HttpStatus.CONFLICT, "no such coupon is left");
    }
  }
}
