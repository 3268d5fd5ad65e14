package redisguard;

import static org.junit.jupiter.api.Assertions.assertFalse;
import static redisguard.Threads.eventually;
import static redisguard.Threads.join;

import com.fasterxml.jackson.databind.JsonNode;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.locks.LockSupport;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import redisguard.connection.Deadline;

/** Runs one scenario's steps, and checks their results. */
final class Steps {
  private static final Pattern RANGE = Pattern.compile("(\\d+)\\.\\.(\\d+)");

  private final Topology servers;
  private final JsonNode scenario;
  private final ScenarioDatabase db = new ScenarioDatabase();
  private final Verbs verbs;
  private final Map<String, String> saved = new ConcurrentHashMap<>();
  private final Map<String, List<Copy>> started = new HashMap<>();

  /** One copy of a step, on a thread of its own. */
  private record Copy(Thread thread, CompletableFuture<List<String>> results) {}

  /** With no servers, the client is one in memory. */
  Steps(Topology servers, JsonNode scenario) {
    this.servers = servers;
    this.scenario = scenario;
    verbs = new Verbs(servers, db);
  }

  static List<String> texts(JsonNode array) {
    List<String> texts = new ArrayList<>();
    array.forEach(item -> texts.add(item.asText()));
    return texts;
  }

  void run() {
    if (servers != null) {
      servers.reset(scenario.has("policy") ? scenario.get("policy").toString() : null);
    }
    words(scenario.path("rows").asText("1..3"), 0).forEach(id -> db.rows.put(id, "v" + id));
    try (verbs) {
      try {
        scenario.get("steps").forEach(this::run);
      } finally {
        started.values().forEach(Steps::cancel);
      }
    }
  }

  private void run(JsonNode step) {
    if (step.has("repeat")) {
      for (int round = 0; round < step.get("repeat").asInt(); round++) {
        step.get("steps").forEach(this::run);
      }
    } else if (step.has("start")) {
      List<Copy> copies = start(step);
      started.put(step.get("start").asText(), copies);
      eventually("every copy waits", () -> copies.stream().allMatch(Steps::isAtRest));
    } else {
      Deadline deadline = Deadline.after(step.has("eventually") ? Threads.PATIENCE : Duration.ZERO);
      for (int attempt = 0; ; attempt++) {
        List<String> results = step.has("times") ? resultsOf(start(step)) : once(step, attempt);
        if (passes(step, results)) {
          return;
        }
        assertFalse(deadline.hasPassed(), scenario.get("name") + ": " + step + " gave " + results);
        LockSupport.parkNanos(5_000_000);
      }
    }
  }

  private static boolean isAtRest(Copy copy) {
    return copy.thread.getState() != Thread.State.RUNNABLE
        && copy.thread.getState() != Thread.State.BLOCKED;
  }

  private List<Copy> start(JsonNode step) {
    List<Copy> copies = new ArrayList<>();
    for (int number = 0; number < step.path("times").asInt(1); number++) {
      int same = number;
      AtomicReference<Thread> thread = new AtomicReference<>();
      var results =
          CompletableFuture.supplyAsync(
              () -> once(step, same), task -> thread.set(new Thread(task)));
      thread.get().start();
      copies.add(new Copy(thread.get(), results));
    }
    return copies;
  }

  private static List<String> resultsOf(List<Copy> copies) {
    return copies.stream().flatMap(copy -> join(copy.results).stream()).toList();
  }

  private static List<String> cancel(List<Copy> copies) {
    copies.forEach(copy -> copy.thread.interrupt());
    resultsOf(copies);
    return List.of("OK");
  }

  private List<String> once(JsonNode step, int number) {
    List<String> line = words(step.get("do").asText(), number);
    List<String> words = line.subList(1, line.size());
    try {
      List<String> results = perform(line.get(0), words, step);
      if (step.has("pick")) {
        results = List.of(results.get(0).split(" ")[step.get("pick").asInt()]);
      }
      if (step.has("save")) {
        saved.put("$" + step.get("save").asText(), results.get(0));
      }
      return results;
    } catch (GuardException | IllegalArgumentException | IllegalStateException e) {
      return List.of("ERROR " + kindOf(e) + ": " + e.getMessage());
    } catch (Exception e) {
      throw new AssertionError(step.toString(), e);
    }
  }

  private List<String> perform(String verb, List<String> words, JsonNode step) throws Exception {
    return switch (verb) {
      case "join" -> resultsOf(started.remove(words.get(0)));
      case "cancel" -> cancel(started.remove(words.get(0)));
      default -> verbs.run(verb, words, step);
    };
  }

  private static String kindOf(RuntimeException error) {
    Map<Class<?>, String> kinds =
        Map.of(
            UnavailableException.class, "unavailable",
            LoadException.class, "load",
            LockException.class, "lock",
            GuardException.class, "rejected");
    return kinds.getOrDefault(error.getClass(), "config");
  }

  private List<String> words(String line, int number) {
    List<String> words = new ArrayList<>();
    for (String word : line.isEmpty() ? new String[0] : line.split(" ")) {
      Matcher range = RANGE.matcher(saved.getOrDefault(word, word.replace("$n", "" + number)));
      if (range.matches()) {
        words.addAll(
            Fixture.ids(Integer.parseInt(range.group(1)), Integer.parseInt(range.group(2)) + 1));
      } else {
        words.add(saved.getOrDefault(word, word.replace("$n", "" + number)));
      }
    }
    return words;
  }

  private static boolean passes(JsonNode step, List<String> results) {
    String all = String.join(", ", results);
    if (step.has("is")) {
      return all.matches("(?s)" + step.get("is").asText());
    }
    if (step.has("all")) {
      String each = "(?s)" + step.get("all").asText();
      return !results.isEmpty() && results.stream().allMatch(result -> result.matches(each));
    }
    return results.stream().noneMatch(result -> result.startsWith("ERROR"))
        && (!step.has("min") || Long.parseLong(all) >= step.get("min").asLong())
        && (!step.has("max") || Long.parseLong(all) <= step.get("max").asLong());
  }
}
