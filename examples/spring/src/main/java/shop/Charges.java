package shop;

import java.util.Optional;
import org.springframework.cache.annotation.Cacheable;
import org.springframework.jdbc.core.simple.JdbcClient;
import org.springframework.stereotype.Service;

/** A followed cache. Nothing evicts from it, and the back office may refund with plain SQL. */
@Service
class Charges {
  private final JdbcClient jdbc;

  record Charge(long orderId, int cents) {}

  Charges(JdbcClient jdbc) {
    this.jdbc = jdbc;
  }

  @Cacheable("charges")
  public Optional<Charge> ofOrder(long id) {
    String sql = "SELECT order_id, cents FROM charges WHERE order_id = ?";
    return jdbc.sql(sql).param(id).query(Charge.class).optional();
  }
}
