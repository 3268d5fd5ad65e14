package redisguard.benchmark;

import io.lettuce.core.RedisClient;
import io.lettuce.core.RedisURI;
import java.io.IOException;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.locks.Lock;
import java.util.stream.DoubleStream;
import java.util.stream.IntStream;

/** Measures the lock beside Redisson's, in alternate turns. Takes a server's URL. */
public final class Benchmark {
  private static final int WARM_UP = 8;
  private static final int ROUNDS = 9;

  private Benchmark() {}

  private interface Contest {
    Turn run(Library library) throws IOException;
  }

  /** Prints a Markdown table. */
  public static void main(String[] args) throws IOException {
    if (args.length > 1 && args[1].equals(Crowd.MEMBER)) {
      Crowd.beMember(args[0]);
    } else {
      System.out.println("| | redis-guard | Redisson | Ratio | Longest waits, ms |");
      System.out.println("|---|--:|--:|--:|--:|");
      compare("one thread, no replica", alone(args[0], null));
      try (Crowd crowd = new Crowd(args[0])) {
        compare("50 threads in 5 processes", crowd::run);
      }
      compareWithReplica(args[0]);
    }
    // Redisson's threads would keep it running.
    System.exit(0);
  }

  private static Contest alone(String primary, String replica) {
    Lock ours = Library.GUARD.connect(primary, replica);
    Lock theirs = Library.REDISSON.connect(primary, replica);
    return library -> Turn.run(library == Library.GUARD ? ours : theirs, 1);
  }

  private static void compareWithReplica(String url) throws IOException {
    int port;
    try (ServerSocket free = new ServerSocket(0)) {
      port = free.getLocalPort();
    }
    RedisURI primary = RedisURI.create(url);
    String settings =
        "--bind 127.0.0.1 --repl-diskless-load swapdb --port %d --replicaof %s %d --loadmodule"
            .formatted(port, primary.getHost(), primary.getPort());
    List<String> command = new ArrayList<>(List.of(settings.split(" ")));
    command.add(0, System.getenv().getOrDefault("REDIS_SERVER", "redis-server"));
    command.add(System.getenv("GUARD_MODULE"));
    var home = Files.createTempDirectory("replica").toFile();
    home.deleteOnExit();
    Process replica = new ProcessBuilder(command).directory(home).start();
    try (RedisClient client = RedisClient.create(primary)) {
      var admin = client.connect().sync();
      admin.set("written", "yes");
      if (admin.waitForReplication(1, 50_000) != 1) {
        throw new IllegalStateException("the replica did not connect");
      }
      admin.configResetstat();
      compare("one thread, one replica", alone(url, "redis://127.0.0.1:" + port));
      String calls = admin.info("commandstats");
      if (!calls.contains("cmdstat_wait:") || !calls.contains("cmdstat_guard.verify:")) {
        throw new IllegalStateException("one of the two did not wait for the replica");
      }
    } finally {
      replica.destroyForcibly();
    }
  }

  private static void compare(String name, Contest contest) throws IOException {
    List<Turn> ours = new ArrayList<>();
    List<Turn> theirs = new ArrayList<>();
    for (int round = -WARM_UP; round < ROUNDS; round++) {
      if (round == 0) {
        ours.clear();
        theirs.clear();
      }
      ours.add(contest.run(Library.GUARD));
      theirs.add(contest.run(Library.REDISSON));
    }
    var ratios =
        IntStream.range(0, ROUNDS).mapToDouble(it -> ours.get(it).rate() / theirs.get(it).rate());
    System.out.printf(
        Locale.ROOT,
        "| %s | %,.0f | %,.0f | %.2f | %,d and %,d |%n",
        name,
        median(ours.stream().mapToDouble(Turn::rate)),
        median(theirs.stream().mapToDouble(Turn::rate)),
        median(ratios),
        longestWaitMillis(ours),
        longestWaitMillis(theirs));
  }

  private static double median(DoubleStream figures) {
    return figures.sorted().toArray()[ROUNDS / 2];
  }

  private static long longestWaitMillis(List<Turn> turns) {
    return turns.stream().reduce(Turn::plus).orElseThrow().longestWaitNanos() / 1_000_000;
  }
}
