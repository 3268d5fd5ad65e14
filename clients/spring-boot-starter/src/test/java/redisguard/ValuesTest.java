package redisguard;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.time.Duration.ofMinutes;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static redisguard.Threads.eventually;

import java.math.BigDecimal;
import java.time.ZonedDateTime;
import java.util.Comparator;
import java.util.Date;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.SortedSet;
import java.util.TreeSet;
import java.util.UUID;
import java.util.concurrent.CountDownLatch;
import java.util.function.Supplier;
import javax.sql.DataSource;
import lombok.Builder;
import lombok.Data;
import lombok.Value;
import org.apache.ibatis.annotations.Select;
import org.apache.ibatis.session.SqlSessionFactoryBuilder;
import org.apache.ibatis.transaction.jdbc.JdbcTransactionFactory;
import org.junit.jupiter.api.Test;
import org.springframework.cache.Cache;
import org.springframework.cache.CacheManager;
import org.springframework.cache.annotation.CacheEvict;
import org.springframework.cache.annotation.Cacheable;
import org.springframework.context.ApplicationContext;
import org.springframework.util.SerializationUtils;
import redisguard.boot.GuardCacheCustomizer;

/** What a method returns comes back the same, or is not cached. */
class ValuesTest extends Application {
  record Line(long id, BigDecimal price, ZonedDateTime at, Optional<String> note, Set<UUID> refs) {}

  static class Coupon {
    BigDecimal discount() {
      return new BigDecimal("20");
    }
  }

  static class Capped extends Coupon {
    @Override
    BigDecimal discount() {
      return new BigDecimal("5.00");
    }
  }

  sealed interface Payment {
    record Card(String last4) implements Payment {}

    record Cash() implements Payment {}
  }

  @Value
  @Builder
  static class Basket {
    List<Coupon> coupons;
    Set<String> codes;
    SortedSet<String> byLength;
    Payment payment;
  }

  @Data
  static class Account {
    private long id;
    private Date opened;
    private Object lock;
  }

  interface Accounts {
    @Select("SELECT 7 AS id, CURRENT_TIMESTAMP AS opened")
    Account account();

    @Select("SELECT CAST(7 AS BIGINT) AS id, 1.10 AS cents, CURRENT_TIMESTAMP AS at")
    List<Map<String, Object>> rows();
  }

  abstract static class Repository<T> {
    @Cacheable(cacheNames = "generic", key = "1")
    public List<T> generic(Supplier<List<T>> load) {
      return load.get();
    }
  }

  static class Values extends Repository<Line> {
    static final Comparator<String> BY_LENGTH = Comparator.comparing(String::length);

    @Cacheable(cacheNames = "basket", key = "1")
    public Basket basket(Supplier<Basket> load) {
      return load.get();
    }

    @Cacheable(cacheNames = "account", key = "#id")
    public Account account(String id, Supplier<Account> load) {
      return load.get();
    }

    @Cacheable(cacheNames = "untyped", key = "1")
    public List<Map<String, Object>> untyped(Supplier<List<Map<String, Object>>> load) {
      return load.get();
    }

    @CacheEvict(cacheNames = "account", allEntries = true)
    public void clearAccounts() {}
  }

  static class Customized implements GuardCacheCustomizer {
    @Override
    public CacheOptions customize(String name, CacheOptions options) {
      return options.ownErrors(error -> false).backoff(ofMinutes(5));
    }

    @Override
    public Optional<Codec<?>> codec(String name) {
      return name.equals("text") ? Optional.of(Codec.STRING) : Optional.empty();
    }
  }

  private Values values(String... properties) {
    return start(List.of(Values.class), properties).getBean(Values.class);
  }

  @Test
  void anotherInstanceGetsTheSameClassesOrderAndPrecision() {
    ZonedDateTime at = ZonedDateTime.parse("2026-10-25T02:30:00.123456789+01:00[Europe/Paris]");
    List<Line> lines =
        List.of(
            new Line(1, new BigDecimal("1.10"), at, Optional.of("é"), Set.of(UUID.randomUUID())));
    var byLength = new TreeSet<>(Values.BY_LENGTH);
    byLength.addAll(List.of("ccc", "z"));
    Values values = values();
    assertSame(lines, values.generic(() -> lines));
    values.basket(
        Basket.builder()
                .coupons(List.of(new Capped()))
                .codes(new LinkedHashSet<>(List.of("z", "a", "m")))
                .byLength(byLength)
                .payment(new Payment.Card("4242"))
            ::build);

    Values other = values();
    assertEquals(lines, other.generic(Application::unused));
    Basket hit = other.basket(Application::unused);
    assertEquals(new BigDecimal("5.00"), hit.getCoupons().get(0).discount());
    assertEquals("[z, a, m]", hit.getCodes().toString());
    assertSame(Values.BY_LENGTH, hit.getByLength().comparator());
    assertEquals(new Payment.Card("4242"), hit.getPayment());
  }

  @Test
  void mybatisResultsAreCached() {
    ApplicationContext app = start(List.of(Values.class));
    var settings =
        new org.apache.ibatis.session.Configuration(
            new org.apache.ibatis.mapping.Environment(
                "test", new JdbcTransactionFactory(), app.getBean(DataSource.class)));
    settings.addMapper(Accounts.class);
    try (var session = new SqlSessionFactoryBuilder().build(settings).openSession()) {
      Accounts accounts = session.getMapper(Accounts.class);
      Values values = app.getBean(Values.class);
      Account miss = values.account("7", accounts::account);
      assertEquals(miss, values.account("7", Application::unused));
      assertEquals(values.untyped(accounts::rows), values.untyped(Application::unused));
    }
  }

  /** As the first release stored them: JSON, and with its format "java". */
  @Test
  void valueInAnEarlierFormatMissesOnce() {
    Values values = values();
    var raw = cache(CacheOptions.prefix("guard:account:")).withCodec(Codec.BYTES);
    byte[] json = "{\"id\":1,\"opened\":null,\"lock\":null}".getBytes(UTF_8);
    for (byte[] old : List.of(json, SerializationUtils.serialize("old"), new byte[0])) {
      raw.replace("1", old);
      Account fresh = new Account();
      assertSame(fresh, values.account("1", () -> fresh));
      assertEquals(fresh, values.account("1", Application::unused));
    }
  }

  @Test
  void valueThatWouldChangeIsServedAndCountedButNotCached() {
    ApplicationContext app = start(List.of(Values.class, Customized.class));
    Cache direct = app.getBean(CacheManager.class).getCache("account");
    Account account = new Account();
    account.setLock(new CountDownLatch(1));
    assertSame(account, app.getBean(Values.class).account("1", () -> account));
    assertSame(account, direct.get("1", () -> account));
    assertEquals(2, count(app, "redis.guard.declined", "cache", "account"));
    direct.put("1", new Account());
    String message =
        assertThrows(GuardException.class, () -> direct.put("1", account)).getMessage();
    assertTrue(message.contains("Account.lock holds a java.util.concurrent.CountDown"), message);
    assertNull(direct.get("1"));
  }

  @Test
  void localCacheSharesOnlyWhatNobodyCanChange() {
    Values values = values("redis-guard.local-cache=100");
    values.generic(() -> List.of(new Line(1, BigDecimal.ONE, null, Optional.empty(), Set.of())));
    values.account("1", Account::new);
    eventually(
        "it is decoded once",
        () -> values.generic(Application::unused) == values.generic(Application::unused));
    for (int read = 0; read < 3; read++) {
      Account account = values.account("1", Application::unused);
      assertEquals(0, account.getId());
      account.setId(9);
    }
  }

  @Test
  void cachesAreKeptApartAndCanBeUsedDirectly() {
    ApplicationContext app = start(List.of(Values.class, Customized.class));
    Values values = app.getBean(Values.class);
    CacheManager caches = app.getBean(CacheManager.class);
    caches.getCache("account:roles").put("1", List.of(7L));
    redis.call("SET account:sequence 5");
    values.account("roles:1", Account::new);
    assertEquals(new Account(), caches.getCache("account").get("roles:1", Account.class));
    values.clearAccounts();
    assertNull(caches.getCache("account").get("roles:1"));
    assertEquals(List.of(7L), caches.getCache("account:roles").get("1").get());
    assertEquals("5", redis.call("GET account:sequence"));
    caches.getCache("text").put("1", "plain");
    assertEquals("plain", redis.call("GET guard:text:1"));
  }
}
