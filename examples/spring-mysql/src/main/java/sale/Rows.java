package sale;

import java.math.BigDecimal;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.apache.ibatis.annotations.Insert;
import org.apache.ibatis.annotations.MapKey;
import org.apache.ibatis.annotations.Mapper;
import org.apache.ibatis.annotations.Select;

/** The queries. A customer's orders are in the table orders_N, where N is the customer modulo 4. */
@Mapper
interface Rows {
  record Item(long id, String name, BigDecimal price) {}

  record Order(long customer, long number, long item) {}

  record Payment(long id, String state, BigDecimal amount) {}

  @Select("SELECT id FROM items WHERE on_sale")
  List<Long> idsOnSale();

  @MapKey("id")
  @Select(
      """
      <script>SELECT id, name, price FROM items WHERE id IN
      <foreach collection="ids" item="id" open="(" separator="," close=")">#{id}</foreach>
      </script>""")
  Map<Long, Item> items(List<Long> ids);

  @Select(
      """
      SELECT customer, number, item FROM orders_${customer & 3}
      WHERE customer = #{customer} AND number = #{number}""")
  Optional<Order> order(long customer, long number);

  @Insert("INSERT INTO orders_${customer & 3} VALUES (#{customer}, #{number}, #{item})")
  void insert(Order order);

  @Select("SELECT id, state, amount FROM payments WHERE id = #{id}")
  Optional<Payment> payment(long id);
}
