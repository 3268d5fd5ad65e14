package redisguard.benchmark;

import static java.time.Duration.ofMillis;

import java.lang.management.ManagementFactory;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Compares the starter's cache with Spring Data Redis's. Takes a server's URL, and the rounds. */
public final class Benchmark {
  private static final int WARM_UP_ROUNDS = 3;
  private static final Duration TURN = ofMillis(700);

  private record Row(String name, Workload ours, Workload theirs) {}

  private Benchmark() {}

  /** Prints a Markdown table. */
  public static void main(String[] args) throws Exception {
    int rounds = args.length > 1 ? Integer.parseInt(args[1]) : 9;
    try (var springData = Applications.springData(args[0]);
        var guard = Applications.starter(args[0], 0);
        var local = Applications.starter(args[0], 10 * Workload.KEYS)) {
      Workload theirHit = Workload.hits(springData);
      List<Row> rows = new ArrayList<>();
      rows.add(new Row("hit", Workload.hits(guard), theirHit));
      rows.add(new Row("hit, local cache", Workload.hits(local), theirHit));
      Workload theirMiss = Workload.misses(springData);
      for (boolean isReadOnly : List.of(true, false)) {
        String kind = isReadOnly ? "read-only transaction" : "read-write transaction";
        Workload ours = Workload.hits(guard).inTransaction(isReadOnly);
        rows.add(new Row("hit, " + kind, ours, theirHit.inTransaction(isReadOnly)));
      }
      rows.add(new Row("miss", Workload.misses(guard), theirMiss));
      for (boolean isReadOnly : List.of(true, false)) {
        String kind = isReadOnly ? "read-only transaction" : "read-write transaction";
        Workload ours = Workload.misses(guard).inTransaction(isReadOnly);
        rows.add(new Row("miss, " + kind, ours, theirMiss.inTransaction(isReadOnly)));
      }
      warmUp(rows);
      print(rows, measure(rows, rounds), rounds);
    }
  }

  private static void warmUp(List<Row> rows) throws Exception {
    System.err.println("Warming up");
    for (int round = 0; round < WARM_UP_ROUNDS; round++) {
      for (Row row : rows) {
        row.ours.rate(TURN);
        row.theirs.rate(TURN);
        letCompilerCatchUp();
      }
    }
  }

  /** With more threads than cores, the JIT gets too little time while they run. */
  private static void letCompilerCatchUp() throws InterruptedException {
    var compiler = ManagementFactory.getCompilationMXBean();
    long before;
    do {
      before = compiler.getTotalCompilationTime();
      Thread.sleep(300);
    } while (compiler.getTotalCompilationTime() > before);
  }

  /** A row's two sides run back to back, and swap places each round, so drift favours neither. */
  private static Map<Row, Rates> measure(List<Row> rows, int rounds) throws Exception {
    Map<Row, Rates> rates = new HashMap<>();
    rows.forEach(row -> rates.put(row, new Rates()));
    for (int round = 1; round <= rounds; round++) {
      System.err.println("Round " + round + " of " + rounds);
      for (Row row : rows) {
        if (round % 2 == 0) {
          rates.get(row).add(row.ours.rate(TURN), row.theirs.rate(TURN));
        } else {
          double theirs = row.theirs.rate(TURN);
          rates.get(row).add(row.ours.rate(TURN), theirs);
        }
      }
    }
    return rates;
  }

  private static void print(List<Row> rows, Map<Row, Rates> rates, int rounds) {
    System.out.printf(
        "%n%d threads, %d-byte values, %d cores, Java %d. Medians of %d rounds.%n%n",
        Workload.THREADS,
        Workload.VALUE.length(),
        Runtime.getRuntime().availableProcessors(),
        Runtime.version().feature(),
        rounds);
    System.out.println("| Read | Starter, reads/s | Spring Data, reads/s | Ratio | Its range |");
    System.out.println("|---|--:|--:|--:|--:|");
    rows.forEach(row -> System.out.println("| " + row.name + " | " + rates.get(row) + " |"));
  }
}
