package sale;

import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.cache.annotation.EnableCaching;

/** A service whose caches a follower keeps current. It has no eviction anywhere. */
@SpringBootApplication
@EnableCaching
public class Sale {
  public static void main(String[] args) {
    SpringApplication.run(Sale.class, args);
  }
}
