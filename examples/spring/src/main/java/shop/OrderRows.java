package shop;

import java.util.List;
import java.util.stream.Stream;
import org.springframework.data.jpa.repository.JpaRepository;
import org.springframework.data.jpa.repository.Query;

interface OrderRows extends JpaRepository<OrderRow, Long> {
  List<OrderRow> findByCustomerAndPaidOrderById(long customer, boolean paid);

  @Query("select id from OrderRow where id > :last order by id limit 5000")
  List<Long> idsAfter(long last);

  default OrderRow require(long id) {
    return findById(id).orElseThrow(NotFound::new);
  }

  /** A page at a time, so that the scan holds no transaction open. */
  default Stream<Long> allIds() {
    return Stream.iterate(
            idsAfter(0), page -> !page.isEmpty(), page -> idsAfter(page.get(page.size() - 1)))
        .flatMap(List::stream);
  }
}
