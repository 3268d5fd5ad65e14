package redisguard.benchmark;

import java.io.IOException;

/** Gives the server its own core. SLOWLOG counts the time for which a client has taken that. */
final class Pinning {
  private Pinning() {}

  /** It lasts until both processes end. False with one core, or with no taskset. */
  static boolean apartFrom(long serverPid) throws InterruptedException {
    return pin(ProcessHandle.current().pid(), "1") && pin(serverPid, "0");
  }

  private static boolean pin(long pid, String core) throws InterruptedException {
    var taskset =
        new ProcessBuilder("taskset", "--all-tasks", "--cpu-list", "--pid", core, "" + pid);
    try {
      return taskset.redirectOutput(ProcessBuilder.Redirect.DISCARD).start().waitFor() == 0;
    } catch (IOException e) {
      return false;
    }
  }
}
