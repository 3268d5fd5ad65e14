package redisguard;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static redisguard.Threads.eventually;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.boot.SpringApplication;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.web.client.RestClient;
import sale.Sale;

class SaleTest {
  @TempDir static Path dir;
  private static Server redis;
  private static MySql mysql;
  private static ConfigurableApplicationContext service;
  private static Child follower;
  private static RestClient http;

  @BeforeAll
  static void start() throws IOException {
    redis = Server.withModule(dir, "");
    mysql = new MySql(dir);
    int port = Server.freePort();
    service =
        SpringApplication.run(
            Sale.class,
            "--server.port=" + port,
            "--REDIS_URL=" + redis.url(),
            "--MYSQL_ADDRESS=" + mysql.address,
            "--MYSQL_PWD=" + MySql.PASSWORD,
            // So that a busy machine passes for no outage or dead follower.
            "--spring.data.redis.timeout=20s",
            "--redis-guard.confirm-wait=20s");
    http = RestClient.create("http://127.0.0.1:" + port);
    String settings = Files.readString(Path.of("follow.toml"));
    Path file = dir.resolve("follow.toml");
    Files.writeString(file, settings.replace("127.0.0.1:3306", mysql.address));
    Path log = dir.resolve("follower.log");
    follower =
        Child.follower(log, Map.of("MYSQL_PWD", MySql.PASSWORD), "" + file, "--url", redis.url());
    for (String cache : List.of("item", "order", "payment")) {
      follower.awaitOutput("guard:" + cache + ":: up to date");
    }
  }

  @AfterAll
  static void stop() throws IOException {
    follower.close();
    service.close();
    mysql.close();
    redis.close();
  }

  /** The body, or the status if it is not 200. */
  private static String get(String path) {
    return http.get()
        .uri(path)
        .exchange(
            (request, reply) ->
                reply.getStatusCode().is2xxSuccessful()
                    ? reply.bodyTo(String.class)
                    : "" + reply.getStatusCode().value());
  }

  @Test
  void warmUpSparesTheDatabaseAndNewPricesStillShow() {
    assertEquals(800, http.post().uri("/warm-up").retrieve().body(Integer.class));
    long warm = mysql.queries("items");
    for (int id = 1; id <= 800; id += 7) {
      assertTrue(get("/items/" + id).contains("Item " + id));
    }
    assertEquals(3, warm, "the ids, and two batches");
    assertEquals(warm, mysql.queries("items"));

    assertEquals("{\"id\":10,\"name\":\"Item 10\",\"price\":5.00}", get("/items/10"));
    mysql.run("UPDATE items SET price = 4.50 WHERE id = 10");
    eventually("the new price shows", () -> get("/items/10").endsWith("4.50}"));
  }

  @Test
  void newOrderIsFoundAtOnceInEveryTableAndGuessesCostNoQuery() {
    for (int customer = 1; customer <= 8; customer++) {
      String path = "/customers/" + customer + "/orders/1";
      assertEquals("404", get(path));
      http.post().uri(path + "?item=42").retrieve().toBodilessEntity();
      assertEquals("{\"customer\":" + customer + ",\"number\":1,\"item\":42}", get(path));
    }
    long before = mysql.queries("orders_");
    assertTrue(before >= 8, "the loads were counted");
    for (int number = 2; number < 202; number++) {
      assertEquals("404", get("/customers/1/orders/" + number));
    }
    assertTrue(mysql.queries("orders_") - before <= 10);

    mysql.run("UPDATE orders_3 SET item = 43 WHERE customer = 7");
    eventually("the change shows", () -> get("/customers/7/orders/1").endsWith("43}"));
  }

  @Test
  void paymentIsCachedAndNeverOlderThanItsLastCommit() {
    assertEquals("404", get("/payments/1"));
    mysql.run("INSERT INTO payments VALUES (1, 'new', 9.90)");
    for (int n = 0; n < 50; n++) {
      mysql.run("UPDATE payments SET state = 'step " + n + "'");
      assertEquals("{\"id\":1,\"state\":\"step " + n + "\",\"amount\":9.90}", get("/payments/1"));
    }
    eventually(
        "it is served from the cache",
        () -> {
          long before = mysql.queries("payments");
          return get("/payments/1").contains("step 49") && mysql.queries("payments") == before;
        });
  }
}
