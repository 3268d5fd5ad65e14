package redisguard;

import static org.junit.jupiter.api.Assertions.assertFalse;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Predicate;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.function.ThrowingConsumer;
import org.junit.jupiter.api.io.TempDir;

/** Runs the scenarios that all clients share. tests/scenarios/README.md has their format. */
abstract class Scenarios {
  private static final Path DIRECTORY = Path.of("../../tests/scenarios");
  private static final Pattern NEEDS_OWN_SERVERS =
      Pattern.compile("\"do\":\"(kill|kill_second|failover|replica|start_moving)\\b");
  private static final Pattern NEEDS_SERVER =
      Pattern.compile("\"do\":\"(redis|each|info|sent|time|warm)\\b");
  private static final Pattern NEW_CLIENT = Pattern.compile("\"do\":\"open \\w+\"");

  @TempDir Path dir;
  private Topology shared;

  @AfterEach
  void stopServers() throws IOException {
    if (shared != null) {
      shared.close();
    }
  }

  Stream<DynamicTest> on(String topology) throws IOException {
    return on(topology, any -> true, scenario -> run(scenario, topology));
  }

  /** SCENARIO picks those whose names contain it. */
  private Stream<DynamicTest> on(
      String topology, Predicate<JsonNode> isWanted, ThrowingConsumer<JsonNode> runner)
      throws IOException {
    List<JsonNode> scenarios = new ArrayList<>();
    try (Stream<Path> files = Files.list(DIRECTORY)) {
      for (Path file : files.filter(it -> it.toString().endsWith(".json")).sorted().toList()) {
        new ObjectMapper().readTree(file.toFile()).forEach(scenarios::add);
      }
    }
    assertFalse(scenarios.isEmpty());
    String wanted = System.getenv().getOrDefault("SCENARIO", "");
    return scenarios.stream()
        .filter(it -> Steps.texts(it.get("on")).contains(topology))
        .filter(it -> it.get("name").asText().contains(wanted))
        .filter(isWanted)
        .map(it -> DynamicTest.dynamicTest(it.get("name").asText(), () -> runner.accept(it)));
  }

  /** Those that have one client, and neither look at a server nor set its policy. */
  Stream<DynamicTest> inOneProcess() throws IOException {
    return on("single", Scenarios::isForOneProcess, it -> new Steps(null, it).run());
  }

  private static boolean isForOneProcess(JsonNode scenario) {
    String text = scenario.toString();
    return !scenario.has("policy")
        && !scenario.has("needs")
        && !NEEDS_SERVER.matcher(text).find()
        && !NEEDS_OWN_SERVERS.matcher(text).find()
        && NEW_CLIENT.matcher(text).results().count() == 1;
  }

  private void run(JsonNode scenario, String topology) throws Exception {
    if (NEEDS_OWN_SERVERS.matcher(scenario.toString()).find()) {
      try (Topology own = new Topology(dir, topology)) {
        new Steps(own, scenario).run();
      }
      return;
    }
    if (shared == null) {
      shared = new Topology(dir, topology);
    }
    new Steps(shared, scenario).run();
  }
}
