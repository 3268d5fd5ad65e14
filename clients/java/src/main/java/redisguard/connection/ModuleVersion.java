package redisguard.connection;

import java.util.Collections;
import java.util.List;
import java.util.stream.Stream;
import redisguard.GuardException;

/** Refuses a module that is missing, or too old. HELLO tells, and needs no permission. */
public final class ModuleVersion {
  /** 0.2.0, as the server numbers it. */
  private static final int OLDEST = 200;

  static final String MISSING = "the server has not loaded the guard module (libredis_guard.so)";
  private static final String NONE = "none";

  private ModuleVersion() {}

  /** Not an outage, since loading past it would hide it. A write is kept all the same. */
  public static final class TooOld extends GuardException {
    private static final long serialVersionUID = 1;

    TooOld(String version) {
      super(
          version.equals(NONE)
              ? MISSING
              : "the server has redis-guard %s, and this client needs %s or later: %s"
                  .formatted(version, spell(OLDEST), "upgrade the module first"),
          null);
    }
  }

  static Request request() {
    return new Request("HELLO");
  }

  /** Null unless the reply names an older module, or lists the modules without it. */
  static String olderIn(List<Object> reply) {
    List<String> words = Request.words(reply);
    int at = Collections.indexOfSubList(words, List.of("name", "guard", "ver"));
    if (at < 0 && words.contains("modules")) {
      return NONE;
    }
    return at >= 0 && reply.get(at + 3) instanceof Long number && number < OLDEST
        ? spell(number)
        : null;
  }

  /** It gets none of our commands, so it may be upgraded last. */
  static boolean isClusterReplica(List<Object> reply) {
    List<String> words = Request.words(reply);
    return Stream.of(List.of("mode", "cluster"), List.of("role", "replica"))
        .allMatch(field -> Collections.indexOfSubList(words, field) >= 0);
  }

  private static String spell(long number) {
    return "0." + number / 100 + "." + number % 100;
  }
}
