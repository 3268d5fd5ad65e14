package sale;

import java.util.List;
import org.springframework.http.HttpStatus;
import org.springframework.http.ResponseEntity;
import org.springframework.web.bind.annotation.ExceptionHandler;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.ResponseStatus;
import org.springframework.web.bind.annotation.RestController;
import redisguard.RefusedException;

@RestController
class Routes {
  private static final int BATCH = 500;

  private final Reads reads;
  private final Rows rows;

  Routes(Reads reads, Rows rows) {
    this.reads = reads;
    this.rows = rows;
  }

  @GetMapping("/items/{id}")
  ResponseEntity<Rows.Item> item(@PathVariable long id) {
    return ResponseEntity.ofNullable(reads.items(List.of(id)).get(id));
  }

  /** Loads the sale's items that are not cached, with one query to a batch. */
  @PostMapping("/warm-up")
  int warmUp() {
    List<Long> ids = rows.idsOnSale();
    for (int from = 0; from < ids.size(); from += BATCH) {
      reads.items(ids.subList(from, Math.min(from + BATCH, ids.size())));
    }
    return ids.size();
  }

  @GetMapping("/customers/{customer}/orders/{number}")
  ResponseEntity<Rows.Order> order(@PathVariable long customer, @PathVariable long number) {
    return ResponseEntity.of(reads.order(customer, number));
  }

  @PostMapping("/customers/{customer}/orders/{number}")
  void place(@PathVariable long customer, @PathVariable long number, @RequestParam long item) {
    rows.insert(new Rows.Order(customer, number, item));
  }

  @GetMapping("/payments/{id}")
  ResponseEntity<Rows.Payment> payment(@PathVariable long id) {
    return ResponseEntity.of(reads.payment(id));
  }

  /** The row may well exist, so this is never a 404. */
  @ExceptionHandler(RefusedException.class)
  @ResponseStatus(HttpStatus.SERVICE_UNAVAILABLE)
  void refused() {}
}
