package redisguard;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.file.Path;
import java.util.Map;
import java.util.Optional;
import tools.jackson.databind.JsonNode;
import tools.jackson.databind.ObjectMapper;

/** The shop in a JVM of its own, reached only over HTTP. */
final class Instance {
  private static final ObjectMapper JSON = new ObjectMapper();
  private static final HttpClient HTTP =
      HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();

  private final int port = Server.freePort();
  private final Child child;

  record Reply(int status, String body, Optional<String> retryAfter) {
    JsonNode json() {
      assertEquals(200, status, body);
      return parse(body);
    }
  }

  Instance(Path log, Map<String, String> environment) throws IOException {
    child =
        new Child(
            log,
            environment,
            Path.of(System.getProperty("java.home"), "bin", "java").toString(),
            "-XX:TieredStopAtLevel=1",
            "-XX:+UseSerialGC",
            "-Xmx256m",
            "-cp",
            System.getProperty("java.class.path"),
            "shop.Shop",
            "--server.port=" + port,
            // So that a busy machine passes for no outage, slow load or failing replica.
            "--spring.data.redis.timeout=20s",
            "--redis-guard.defaults.max-wait=40s",
            "--shop.replica.connection-timeout=20000");
  }

  static JsonNode parse(String json) {
    return JSON.readTree(json);
  }

  void awaitStart() throws IOException {
    child.awaitOutput("Started Shop");
  }

  Reply get(String path) {
    return send("GET", path);
  }

  Reply post(String path) {
    return send("POST", path);
  }

  long metric(String name) {
    return get("/actuator/metrics/redis.guard." + name).json().at("/measurements/0/value").asLong();
  }

  private Reply send(String method, String path) {
    HttpRequest request =
        HttpRequest.newBuilder(URI.create("http://127.0.0.1:" + port + path))
            .method(method, HttpRequest.BodyPublishers.noBody())
            .timeout(Threads.PATIENCE)
            .build();
    try {
      HttpResponse<String> reply = HTTP.send(request, HttpResponse.BodyHandlers.ofString());
      return new Reply(reply.statusCode(), reply.body(), reply.headers().firstValue("Retry-After"));
    } catch (IOException | InterruptedException e) {
      throw new AssertionError(method + " " + path, e);
    }
  }
}
