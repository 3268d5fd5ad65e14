package redisguard;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNull;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static redisguard.Threads.eventually;

import io.lettuce.core.ClientOptions;
import io.lettuce.core.RedisClient;
import io.lettuce.core.RedisURI;
import io.lettuce.core.api.StatefulRedisConnection;
import io.lettuce.core.codec.ByteArrayCodec;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ThreadLocalRandom;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import redisguard.connection.Errors;
import redisguard.connection.Request;

/** A server on a free loopback port. REDIS_SERVER picks the binary, GUARD_MODULE the module. */
final class Server implements AutoCloseable {
  private static final RedisClient ADMIN = RedisClient.create();
  private static final Set<Integer> USED_PORTS = ConcurrentHashMap.newKeySet();
  private static final Pattern READY = Pattern.compile("Ready to accept|Sentinel ID is");

  static {
    ADMIN.setOptions(ClientOptions.builder().autoReconnect(false).build());
  }

  final int port = freePort();
  private final Path dir;
  private final List<String> args;
  private Process process;
  private StatefulRedisConnection<byte[], byte[]> admin;

  private Server(Path parent, String config, String... args) throws IOException {
    this.dir = Files.createTempDirectory(parent, "server");
    this.args = List.of(args);
    Files.writeString(
        dir.resolve("redis.conf"), "port " + port + "\nbind 127.0.0.1\n" + config + "\n");
    start();
  }

  static String module() {
    return requireNonNull(System.getenv("GUARD_MODULE"), "set GUARD_MODULE to libredis_guard.so");
  }

  static Server withModule(Path parent, String config) throws IOException {
    return withModule(parent, module(), config);
  }

  static Server withModule(Path parent, String module, String config) throws IOException {
    return withoutModule(
        parent, "loadmodule \"" + Path.of(module).toAbsolutePath() + "\"\n" + config);
  }

  static Server withoutModule(Path parent, String config) throws IOException {
    return new Server(
        parent, "save \"\"\nenable-debug-command yes\nrepl-diskless-sync-delay 0\n" + config);
  }

  static Server sentinel(Path parent, String config) throws IOException {
    return new Server(parent, config, "--sentinel");
  }

  /** Makes cert.pem and key.pem, which serve as the authority and for both ends. */
  static String tlsConfig(Path dir, int port) throws Exception {
    String openssl =
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext"
            + " subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem";
    assertEquals(
        0, new ProcessBuilder(openssl.split(" ")).directory(dir.toFile()).start().waitFor());
    Path cert = dir.resolve("cert.pem");
    return "tls-port %d\ntls-cert-file %s\ntls-key-file %s\ntls-ca-cert-file %s"
        .formatted(port, cert, dir.resolve("key.pem"), cert);
  }

  /** Below the ephemeral range, so that no outgoing connection takes it during a restart. */
  static int freePort() {
    while (true) {
      int port = ThreadLocalRandom.current().nextInt(10_000, 32_000);
      try (ServerSocket socket = new ServerSocket(port, 1, InetAddress.getLoopbackAddress())) {
        if (USED_PORTS.add(port)) {
          return socket.getLocalPort();
        }
      } catch (IOException taken) {
        USED_PORTS.add(port);
      }
    }
  }

  void start() throws IOException {
    String binary = System.getenv().getOrDefault("REDIS_SERVER", "");
    List<String> command =
        new ArrayList<>(
            List.of(
                binary.isEmpty() ? "redis-server" : binary, dir.resolve("redis.conf").toString()));
    command.addAll(args);
    Path log = dir.resolve("log");
    process =
        new ProcessBuilder(command)
            .directory(dir.toFile())
            .redirectErrorStream(true)
            .redirectOutput(log.toFile())
            .start();
    Runtime.getRuntime().addShutdownHook(new Thread(process::destroyForcibly));
    eventually(
        "the server is ready",
        () -> !process.isAlive() || READY.matcher(Files.readString(log)).find());
    assertTrue(process.isAlive(), Files.readString(log));
  }

  /** Takes effect at the next start. */
  void replaceModule(String old, String other) throws IOException {
    Path config = dir.resolve("redis.conf");
    Files.writeString(
        config,
        Files.readString(config)
            .replace(
                Path.of(old).toAbsolutePath().toString(),
                Path.of(other).toAbsolutePath().toString()));
  }

  String url() {
    return "redis://127.0.0.1:" + port;
  }

  /** Runs a command whose arguments are separated by spaces. The reply's parts are, too. */
  synchronized String call(String line) {
    if (admin == null || !admin.isOpen()) {
      admin = ADMIN.connect(ByteArrayCodec.INSTANCE, RedisURI.create(url()));
    }
    String[] words = line.split(" ");
    Request request = new Request(words[0]);
    Stream.of(words).skip(1).forEach(request::add);
    return Errors.await(request.sendOn(admin), Threads.PATIENCE).stream()
        .map(part -> part instanceof byte[] bytes ? new String(bytes, UTF_8) : String.valueOf(part))
        .collect(Collectors.joining(" "));
  }

  /** One part of a reply. */
  String call(String line, int index) {
    return call(line).split(" ")[index];
  }

  /** The number after this text in INFO, or 0. */
  long info(String label) {
    Matcher matcher =
        Pattern.compile("(?im)^" + Pattern.quote(label) + "(\\d+)")
            .matcher(call("INFO everything"));
    return matcher.find() ? Long.parseLong(matcher.group(1)) : 0;
  }

  long calls(String command) {
    return info("cmdstat_" + command + ":calls=");
  }

  void setPolicy(String json) {
    call("CONFIG SET guard.policies {\"order:\":" + json.replace('\'', '"') + "}");
  }

  void awaitBlocked(int count) {
    eventually(count + " clients are blocked", () -> info("blocked_clients:") == count);
  }

  void awaitInStepWith(Server primary) {
    eventually(
        "the replica is linked", () -> call("INFO replication").contains("master_link_status:up"));
    long offset = primary.info("master_repl_offset:");
    eventually("the replica has caught up", () -> info("slave_repl_offset:") >= offset);
  }

  void signal(String name) throws Exception {
    assertEquals(
        0, new ProcessBuilder("sh", "-c", "kill -" + name + " " + process.pid()).start().waitFor());
  }

  void kill() {
    process.destroyForcibly().onExit().join();
    if (admin != null) {
      admin.close();
      admin = null;
    }
  }

  @Override
  public void close() throws IOException {
    kill();
    String log = Files.readString(dir.resolve("log"));
    assertFalse(log.contains("BUG REPORT START") || log.contains("internal error"), log);
  }
}
