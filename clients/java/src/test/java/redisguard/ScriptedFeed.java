package redisguard;

import static redisguard.Threads.eventually;

import java.util.concurrent.Callable;
import java.util.concurrent.Future;
import java.util.stream.Stream;

/** Plays the follower of "order:", which applies a change only when a test says so. */
record ScriptedFeed(Server redis) {
  static ScriptedFeed open(Server redis) {
    redis.call(
        "GUARD.FEEDOPEN {\"name\":\"f\",\"caches\":[{\"prefixes\":[\"order:\"]}]} SESSION 1");
    redis.call("GUARD.FEEDMARK f 1 2 MARK " + redis.call("TIME", 0) + "000 1h");
    return new ScriptedFeed(redis);
  }

  void apply(Object id) {
    redis.call("GUARD.INVALIDATE order:" + id);
  }

  void endRound() {
    redis.call("GUARD.FEEDMARK f 1 2 ROUND 999999999");
  }

  void lapse() {
    redis.call("GUARD.FEEDMARK f 1 2 MARK 1 1ms");
  }

  /** Runs a read. The changes to these rows arrive only if it waits for a barrier. */
  <T> T behind(Callable<T> read, Object... changed) {
    Future<T> result = Threads.inThread(read);
    eventually("the read waits", () -> result.isDone() || redis.info("blocked_clients:") == 1);
    Stream.of(changed).forEach(this::apply);
    endRound();
    return Threads.join(result);
  }
}
