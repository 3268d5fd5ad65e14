package shop;

import static java.time.Duration.ofSeconds;

import java.util.Optional;
import org.springframework.stereotype.Service;
import redisguard.Guard;
import redisguard.GuardLock;

/** Lets one payment of an order run at a time, across all instances. */
@Service
class Payments {
  private final Guard guard;
  private final Checkout checkout;

  Payments(Guard guard, Checkout checkout) {
    this.guard = guard;
    this.checkout = checkout;
  }

  /** The lock is outside the transaction, so that the next holder sees what this one committed. */
  @SuppressWarnings("try")
  Order pay(long id, String card, Optional<String> coupon) {
    try (GuardLock lock = guard.lock("lock:payment:" + id, ofSeconds(30), ofSeconds(5))) {
      return checkout.pay(id, card, coupon);
    }
  }
}
