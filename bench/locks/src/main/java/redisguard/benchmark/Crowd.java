package redisguard.benchmark;

import java.io.IOException;
import java.lang.ProcessBuilder.Redirect;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.Scanner;
import java.util.concurrent.locks.Lock;

/** Processes whose threads all want one lock. Each runs a turn when it reads a library's name. */
final class Crowd implements AutoCloseable {
  static final String MEMBER = "member";
  private static final int PROCESSES = 5;
  private static final int THREADS = 10;

  private final List<Process> members = new ArrayList<>();

  Crowd(String url) throws IOException {
    String java = Path.of(System.getProperty("java.home"), "bin", "java").toString();
    String jar = System.getProperty("java.class.path");
    var member = new ProcessBuilder(java, "-jar", jar, url, MEMBER);
    for (int count = 0; count < PROCESSES; count++) {
      members.add(member.redirectError(Redirect.INHERIT).start());
    }
  }

  static void beMember(String url) {
    Map<Library, Lock> locks = new EnumMap<>(Library.class);
    for (Scanner input = new Scanner(System.in); input.hasNext(); ) {
      Lock lock = locks.computeIfAbsent(Library.valueOf(input.next()), it -> it.connect(url, null));
      Turn turn = Turn.run(lock, THREADS);
      System.out.println(turn.locks() + " " + turn.longestWaitNanos());
    }
  }

  Turn run(Library library) throws IOException {
    for (Process member : members) {
      member.outputWriter().append(library + "\n").flush();
    }
    Turn all = new Turn(0, 0);
    for (Process member : members) {
      String[] words = member.inputReader().readLine().split(" ");
      all = all.plus(new Turn(Long.parseLong(words[0]), Long.parseLong(words[1])));
    }
    return all;
  }

  @Override
  public void close() {
    members.forEach(Process::destroy);
  }
}
