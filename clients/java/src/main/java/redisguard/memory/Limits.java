package redisguard.memory;

import static redisguard.memory.Call.reply;

import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Locks and rate limits. */
final class Limits {
  private record Held(String token, long until) {}

  private record Use(long at, long cost) {}

  private final Map<String, Held> locks = new HashMap<>();
  private final Map<String, Deque<Use>> uses = new HashMap<>();
  private long fence;

  List<Object> lock(Call call) {
    Held held = locks.get(call.key());
    if (held != null && call.now() < held.until) {
      return reply((Object) null);
    }
    long length = call.millis(1, 0);
    locks.put(call.key(), new Held(call.option("TOKEN"), call.now() + length));
    return reply(call.option("TOKEN"), ++fence, length, 0);
  }

  /** Zero unless the call's token holds the lock. */
  private long timeLeft(Call call) {
    Held held = locks.get(call.key());
    return held == null || !held.token.equals(call.text(1))
        ? 0
        : Math.max(0, held.until - call.now());
  }

  List<Object> verify(Call call) {
    if (timeLeft(call) > 0 && call.has("RENEW")) {
      locks.put(call.key(), new Held(call.text(1), call.now() + call.option("RENEW", 0)));
    }
    return reply(timeLeft(call), 0);
  }

  boolean unlock(Call call) {
    return timeLeft(call) > 0 && locks.remove(call.key()) != null;
  }

  List<Object> throttle(Call call) {
    long window = call.millis(2, 0);
    long cost = call.option("COST", 1);
    Deque<Use> recent = uses.computeIfAbsent(call.key(), key -> new ArrayDeque<>());
    recent.removeIf(use -> use.at + window <= call.now());
    long left = Long.parseLong(call.text(1)) - recent.stream().mapToLong(Use::cost).sum();
    if (cost <= left) {
      recent.add(new Use(call.now(), cost));
      return reply(true, left - cost, 0);
    }
    long freed = left;
    for (Use use : recent) {
      freed += use.cost;
      if (cost <= freed) {
        return reply(false, left, use.at + window - call.now());
      }
    }
    return reply(false, left, window);
  }
}
