package shop;

import static java.time.Duration.ofDays;

import com.zaxxer.hikari.HikariDataSource;
import javax.sql.DataSource;
import org.springframework.beans.factory.annotation.Qualifier;
import org.springframework.boot.context.properties.ConfigurationProperties;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.jdbc.core.simple.JdbcClient;
import redisguard.RebuildOptions;
import redisguard.boot.GuardCacheCustomizer;

/** The settings that need code. The others are in application.yaml. */
@Configuration(proxyBeanMethods = false)
class CacheSetup {
  /** The filter turns away ids that are no order's. One instance builds it, when it needs that. */
  @Bean
  GuardCacheCustomizer orderFilter(OrderRows rows) {
    RebuildOptions size = RebuildOptions.forCapacity(100_000);
    return (name, options) ->
        name.equals("orders") ? options.filterSource(size, ofDays(1), rows::allIds) : options;
  }

  /** Coupons have no filter. While most codes are guesses, the replica is asked first. */
  @Bean
  GuardCacheCustomizer couponProbe(@Qualifier("replica") DataSource replica) {
    JdbcClient jdbc = JdbcClient.create(replica);
    String existing = "SELECT code FROM coupons WHERE code IN (:codes)";
    return (name, options) ->
        name.equals("coupons")
            ? options.probe(ids -> jdbc.sql(existing).param("codes", ids).query(String.class).set())
            : options;
  }

  /** Not a default candidate, so that Boot still sets up the primary's. */
  @Bean(defaultCandidate = false)
  @Qualifier("replica")
  @ConfigurationProperties("shop.replica")
  HikariDataSource replica() {
    return new HikariDataSource();
  }
}
