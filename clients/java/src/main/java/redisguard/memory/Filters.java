package redisguard.memory;

import static redisguard.memory.Call.reply;

import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.stream.IntStream;

/** Filters as exact sets. */
final class Filters {
  private record Live(Set<String> ids, long committedAt, long trust) {}

  private record Build(Set<String> ids, String token) {}

  private final Map<String, Live> live = new HashMap<>();
  private final Map<String, Build> builds = new HashMap<>();

  boolean lacks(String name, String id, long now) {
    Live filter = live.get(name);
    return filter != null && now - filter.committedAt < filter.trust && !filter.ids.contains(id);
  }

  void add(String name, String id) {
    Optional.ofNullable(live.get(name)).ifPresent(filter -> filter.ids.add(id));
    Optional.ofNullable(builds.get(name)).ifPresent(build -> build.ids.add(id));
  }

  /** Null while another build is under way. */
  String reserve(Call call) {
    String token = call.option("TOKEN");
    Build build = builds.computeIfAbsent(call.key(), name -> new Build(new HashSet<>(), token));
    return build.token.equals(token) ? token : null;
  }

  List<Object> claim(Call call) {
    Live filter = live.get(call.key());
    long left =
        filter == null || call.has("FORCE")
            ? 0
            : filter.committedAt + Math.min(filter.trust, call.option("EVERY", 0)) - call.now();
    String token = left > 0 ? null : reserve(call);
    return reply(left > 0 ? "CURRENT" : "BUSY", token, left > 0 ? left : 1000);
  }

  List<Object> load(Call call) {
    Build build = builds.get(call.key());
    if (build != null) {
      IntStream.range(2, call.arguments().size()).mapToObj(call::text).forEach(build.ids::add);
    }
    return reply(0);
  }

  List<Object> end(Call call, boolean commits) {
    Build build = builds.get(call.key());
    boolean isOwn = build != null && build.token.equals(call.text(1));
    if (isOwn) {
      builds.remove(call.key());
    }
    if (isOwn && commits) {
      live.put(call.key(), new Live(build.ids, call.now(), call.option("TRUST", Long.MAX_VALUE)));
    }
    return reply(isOwn);
  }
}
