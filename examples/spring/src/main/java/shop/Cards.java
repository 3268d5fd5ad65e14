package shop;

import java.util.Optional;
import org.springframework.http.HttpStatus;
import org.springframework.jdbc.core.simple.JdbcClient;
import org.springframework.stereotype.Service;
import org.springframework.web.server.ResponseStatusException;

/** Plays the payment provider. It takes every card but the one named "declined". */
@Service
class Cards {
  private final Orders orders;
  private final Coupons coupons;
  private final JdbcClient jdbc;

  Cards(Orders orders, Coupons coupons, JdbcClient jdbc) {
    this.orders = orders;
    this.coupons = coupons;
    this.jdbc = jdbc;
  }

  /** Its cached reads can load rows that the caller has not committed. Nobody else gets those. */
  void charge(String card, long orderId, Optional<String> coupon) {
    long discount = coupon.flatMap(coupons::find).map(Coupon::percent).orElse(0);
    long cents = orders.find(orderId).cents() * (100 - discount) / 100;
    jdbc.sql("INSERT INTO charges VALUES (?, ?)").params(orderId, cents).update();
    if (card.equals("declined")) {
      throw new ResponseStatusException(HttpStatus.PAYMENT_REQUIRED, "the card was declined");
    }
  }
}
