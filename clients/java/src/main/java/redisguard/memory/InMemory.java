package redisguard.memory;

import static java.time.Duration.ofMillis;
import static java.util.concurrent.CompletableFuture.completedFuture;
import static java.util.concurrent.TimeUnit.NANOSECONDS;
import static redisguard.memory.Call.reply;

import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import java.util.stream.Stream;
import redisguard.GuardBuilder;
import redisguard.GuardException;
import redisguard.connection.Connections;
import redisguard.connection.Deadline;
import redisguard.connection.Request;

/** Answers a client's commands itself. All else in the client runs as it does with Redis. */
public final class InMemory extends Connections {
  private final long started = System.nanoTime();
  private final Filters filters = new Filters();
  private final Keys keys = new Keys(filters);
  private final Limits limits = new Limits();

  public InMemory(GuardBuilder.Settings settings) {
    super(settings);
  }

  @Override
  public synchronized CompletableFuture<List<Object>> send(Request request) {
    Call call = new Call(request.arguments(), NANOSECONDS.toMillis(System.nanoTime() - started));
    return completedFuture(run(request.name().replace("GUARD.", ""), call));
  }

  private List<Object> run(String name, Call call) {
    return switch (name) {
      case "GET" -> keys.get(call, true);
      case "GET_RO" -> keys.get(call, false);
      case "SETJITTER" -> keys.setValue(call);
      case "SETNULL" -> keys.setNull(call);
      case "CHECKPOINT" -> keys.checkpoint();
      case "INVALIDATE" -> keys.invalidate(call);
      case "INVALIDATETAG" -> keys.invalidateTag(call);
      case "UNLINK" -> keys.unlink(call);
      case "RENEW" -> keys.setLease(call, call.millis(2, 0));
      case "UNLOCK" -> limits.unlock(call) ? reply(true) : keys.setLease(call, 0);
      case "LOCK" -> limits.lock(call);
      case "VERIFY" -> limits.verify(call);
      case "THROTTLE" -> limits.throttle(call);
      case "BFRESERVE" -> reply(filters.reserve(call));
      case "BFCLAIM" -> filters.claim(call);
      case "BFLOAD" -> filters.load(call);
      case "BFCOMMIT" -> filters.end(call, true);
      case "BFABORT" -> filters.end(call, false);
      case "AWAIT" -> reply("UNFOLLOWED", null);
      case "PING" -> reply("PONG");
      default -> throw new GuardException("a Guard in memory has no command " + name, null);
    };
  }

  @Override
  public <T> Optional<T> block(Deadline deadline, Blocking<T> command) {
    pause(deadline, ofMillis(2));
    return Optional.empty();
  }

  @Override
  public synchronized void scan(String prefix, Consumer<Stream<String>> visitor) {
    visitor.accept(keys.startingWith(prefix).stream());
  }
}
