package redisguard;

import static org.junit.jupiter.api.Assertions.assertFalse;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.io.TempDir;

/** Runs the scenarios that all clients share. tests/scenarios/README.md has their format. */
abstract class Scenarios {
  private static final Path DIRECTORY = Path.of("../../tests/scenarios");
  private static final Pattern NEEDS_OWN_SERVERS =
      Pattern.compile("\"do\":\"(kill|kill_second|failover|replica|start_moving)\\b");

  @TempDir Path dir;
  private Topology shared;

  @AfterEach
  void stopServers() throws IOException {
    if (shared != null) {
      shared.close();
    }
  }

  /** SCENARIO picks those whose names contain it. */
  Stream<DynamicTest> on(String topology) throws IOException {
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
        .map(it -> DynamicTest.dynamicTest(it.get("name").asText(), () -> run(it, topology)));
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
