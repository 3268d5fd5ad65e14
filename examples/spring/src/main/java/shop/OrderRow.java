package shop;

import jakarta.persistence.Entity;
import jakarta.persistence.GeneratedValue;
import jakarta.persistence.GenerationType;
import jakarta.persistence.Id;
import jakarta.persistence.Table;
import org.hibernate.annotations.DynamicUpdate;
import org.springframework.http.HttpStatus;
import org.springframework.web.server.ResponseStatusException;

/** Updates name only their own columns, so that a new address cannot undo a payment. */
@Entity
@Table(name = "orders")
@DynamicUpdate
class OrderRow {
  @Id
  @GeneratedValue(strategy = GenerationType.IDENTITY)
  private Long id;

  private long customer;
  private int cents;
  private String address;
  private boolean paid;

  OrderRow() {}

  OrderRow(long customer, int cents, String address) {
    this.customer = customer;
    this.cents = cents;
    this.address = address;
  }

  void sendTo(String newAddress) {
    address = newAddress;
  }

  void markPaid() {
    if (paid) {
      throw new ResponseStatusException(HttpStatus.CONFLICT, "already paid");
    }
    paid = true;
  }

  Order toOrder() {
    return new Order(id, customer, cents, address, paid);
  }
}
