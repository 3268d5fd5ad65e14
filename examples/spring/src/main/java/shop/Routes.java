package shop;

import java.util.Collection;
import java.util.List;
import java.util.Optional;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;

@RestController
class Routes {
  private final Orders orders;
  private final Coupons coupons;
  private final Payments payments;
  private final Charges charges;

  Routes(Orders orders, Coupons coupons, Payments payments, Charges charges) {
    this.orders = orders;
    this.coupons = coupons;
    this.payments = payments;
    this.charges = charges;
  }

  @GetMapping("/orders/{id}")
  Order order(@PathVariable long id) {
    return orders.find(id);
  }

  @GetMapping("/orders")
  Collection<Order> orders(@RequestParam List<Long> ids) {
    return orders.findAll(ids).values();
  }

  @GetMapping("/customers/{customer}/orders")
  List<Order> list(@PathVariable long customer, @RequestParam boolean paid) {
    return orders.list(customer, paid);
  }

  @PostMapping("/customers/{customer}/orders")
  Order place(@PathVariable long customer, @RequestParam int cents, @RequestParam String address) {
    return orders.place(customer, cents, address);
  }

  @PostMapping("/orders/{id}/address")
  Order sendTo(@PathVariable long id, @RequestParam String address) {
    return orders.sendTo(id, address);
  }

  @PostMapping("/orders/{id}/payment")
  Order pay(
      @PathVariable long id, @RequestParam String card, @RequestParam Optional<String> coupon) {
    return payments.pay(id, card, coupon);
  }

  @GetMapping("/orders/{id}/charge")
  Charges.Charge charge(@PathVariable long id) {
    return charges.ofOrder(id).orElseThrow(NotFound::new);
  }

  @GetMapping("/coupons/{code}")
  Coupon coupon(@PathVariable String code) {
    return coupons.find(code).orElseThrow(NotFound::new);
  }
}
