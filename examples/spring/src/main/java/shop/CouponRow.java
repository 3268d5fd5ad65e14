package shop;

import jakarta.persistence.Entity;
import jakarta.persistence.Id;
import jakarta.persistence.Table;

@Entity
@Table(name = "coupons")
class CouponRow {
  @Id private String code;
  private int percent;
  private int remaining;

  Coupon toCoupon() {
    return new Coupon(code, percent, remaining);
  }
}
