package shop;

import org.springframework.data.jpa.repository.JpaRepository;
import org.springframework.data.jpa.repository.Modifying;
import org.springframework.data.jpa.repository.Query;

interface CouponRows extends JpaRepository<CouponRow, String> {
  /** Returns how many rows it changed. */
  @Modifying
  @Query("update CouponRow set remaining = remaining - 1 where code = :code and remaining > 0")
  int useOnce(String code);
}
