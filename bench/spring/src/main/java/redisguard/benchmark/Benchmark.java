package redisguard.benchmark;

import static java.time.Duration.ofMillis;

import java.lang.management.ManagementFactory;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Compares the starter's cache with its peers. Takes a server's URL, and the rounds. */
public final class Benchmark {
  private static final int WARM_UP_ROUNDS = 3;
  private static final Duration TURN = ofMillis(700);

  private record Row(String name, Workload ours, Workload theirs) {}

  private Benchmark() {}

  /** Prints a Markdown table. */
  public static void main(String[] args) throws Exception {
    int rounds = args.length > 1 ? Integer.parseInt(args[1]) : 9;
    try (var springData = Applications.run(Applications.SpringData.class, args[0], 0);
        var redisson = Applications.run(Applications.OnRedisson.class, args[0], 0);
        var guard = Applications.run(Applications.Starter.class, args[0], 0);
        var local = Applications.run(Applications.Starter.class, args[0], 10 * Workload.KEYS)) {
      Workload hit = Workload.hits(guard);
      Workload theirHit = Workload.hits(springData);
      Workload miss = Workload.misses(guard);
      Workload theirMiss = Workload.misses(springData);
      List<Row> rows =
          List.of(
              new Row("hit | Spring Data", hit, theirHit),
              new Row("hit | Redisson", hit, Workload.hits(redisson)),
              new Row("hit, local cache | Spring Data", Workload.hits(local), theirHit),
              new Row("miss | Spring Data", miss, theirMiss),
              new Row("hit, read-only | Spring Data", hit.readOnly(), theirHit.readOnly()),
              new Row("miss, read-only | Spring Data", miss.readOnly(), theirMiss.readOnly()));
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
        "%n%d threads, orders of %d lines, %d cores, Java %d. Medians of %d rounds.%n%n",
        Workload.THREADS,
        Orders.LINES,
        Runtime.getRuntime().availableProcessors(),
        Runtime.version().feature(),
        rounds);
    System.out.println("| Read | Peer | Starter, reads/s | Peer, reads/s | Ratio | Its range |");
    System.out.println("|---|---|--:|--:|--:|--:|");
    rows.forEach(row -> System.out.println("| " + row.name + " | " + rates.get(row) + " |"));
  }
}
