package redisguard;

import static java.time.Duration.ofMinutes;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.awaitility.Awaitility;

/** A process with its output in a file. It ends with this JVM at the latest. */
final class Child implements AutoCloseable {
  private static final Duration START = ofMinutes(5);

  private final Process process;
  private final Path log;

  Child(Path log, Map<String, String> environment, String... command) throws IOException {
    this.log = log;
    ProcessBuilder builder = new ProcessBuilder(command);
    builder.environment().putAll(environment);
    process = builder.redirectErrorStream(true).redirectOutput(log.toFile()).start();
    Runtime.getRuntime().addShutdownHook(new Thread(this::close));
  }

  /** Sets up a follower with these arguments, and runs it until its caches are current. */
  static Child follower(Path log, Map<String, String> environment, String... arguments)
      throws IOException {
    List<String> command = new ArrayList<>(List.of(System.getenv("GUARD_CLI"), "follow"));
    command.addAll(List.of(arguments));
    String[] setup = Stream.concat(command.stream(), Stream.of("--setup")).toArray(String[]::new);
    new Child(log, environment, setup).awaitSuccess();
    Child follower = new Child(log, environment, command.toArray(String[]::new));
    follower.awaitOutput("up to date");
    return follower;
  }

  void awaitSuccess() throws IOException {
    assertEquals(0, process.onExit().join().exitValue(), Files.readString(log));
  }

  void awaitOutput(String text) throws IOException {
    Awaitility.await(log + " has " + text)
        .atMost(START)
        .until(() -> !process.isAlive() || Files.readString(log).contains(text));
    assertTrue(process.isAlive(), Files.readString(log));
  }

  @Override
  public void close() {
    process.destroy();
    process.onExit().join();
  }
}
