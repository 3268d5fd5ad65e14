package redisguard.connection;

import static java.nio.charset.StandardCharsets.US_ASCII;
import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.CompletableFuture.failedFuture;

import io.lettuce.core.api.StatefulConnection;
import io.lettuce.core.cluster.api.StatefulRedisClusterConnection;
import io.lettuce.core.codec.ByteArrayCodec;
import io.lettuce.core.output.CommandOutput;
import io.lettuce.core.protocol.AsyncCommand;
import io.lettuce.core.protocol.Command;
import io.lettuce.core.protocol.CommandArgs;
import io.lettuce.core.protocol.ProtocolKeyword;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import redisguard.GuardException;

/** One command. Its reply is a flat list of byte arrays, longs and nulls. */
public final class Request {
  private final Name name;
  private final List<byte[]> arguments = new ArrayList<>();

  /** The first argument, if the command has a key. */
  private String key = "";

  private boolean hasKey;

  public Request(String name) {
    this.name = new Name(name);
  }

  /** A GUARD command, which a cluster routes by this key. */
  public static Request guard(String verb, String key) {
    return new Request("GUARD." + verb).key(key);
  }

  public Request key(String text) {
    key = text;
    hasKey = true;
    return add(text);
  }

  /** Adds bytes, a duration, or anything else as text. Null adds nothing. */
  public Request add(Object argument) {
    if (argument instanceof byte[] bytes) {
      arguments.add(bytes);
    } else if (argument instanceof Duration duration) {
      add(duration.toMillis() + "ms");
    } else if (argument != null) {
      arguments.add(argument.toString().getBytes(UTF_8));
    }
    return this;
  }

  public Request option(String keyword, Object argument) {
    return argument == null ? this : add(keyword).add(argument);
  }

  public Request flag(String keyword, boolean isSet) {
    return isSet ? add(keyword) : this;
  }

  public String name() {
    return name.name;
  }

  public List<byte[]> arguments() {
    return arguments;
  }

  /** The future fails with a {@link GuardException}. */
  public CompletableFuture<List<Object>> sendOn(StatefulConnection<byte[], byte[]> connection) {
    CompletableFuture<List<Object>> reply =
        hasKey && connection instanceof StatefulRedisClusterConnection<byte[], byte[]> cluster
            ? Lettuce.onceConnected(cluster, arguments.get(0), () -> dispatch(connection))
            : dispatch(connection);
    return reply.exceptionallyCompose(
        error -> failedFuture(Errors.translate(name + " " + key, error)));
  }

  private CompletableFuture<List<Object>> dispatch(StatefulConnection<byte[], byte[]> connection) {
    CommandArgs<byte[], byte[]> args = new CommandArgs<>(ByteArrayCodec.INSTANCE);
    if (hasKey) {
      args.addKey(arguments.get(0));
    }
    arguments.subList(hasKey ? 1 : 0, arguments.size()).forEach(args::add);
    var command = new AsyncCommand<>(new Command<>(name, new FlatOutput(), args));
    connection.dispatch(command);
    return command;
  }

  public static boolean isOne(List<Object> reply) {
    return Long.valueOf(1).equals(reply.get(0));
  }

  /** The reply's first part. */
  public static String text(List<Object> reply) {
    return new String((byte[]) reply.get(0), UTF_8);
  }

  /** Every part of the reply, as text. */
  static List<String> words(List<Object> reply) {
    return reply.stream()
        .map(part -> part instanceof byte[] bytes ? new String(bytes, UTF_8) : String.valueOf(part))
        .toList();
  }

  /** Lettuce before 6.5 also calls name(), which this record has as its accessor. */
  @SuppressWarnings("deprecation")
  private record Name(String name) implements ProtocolKeyword {
    @Override
    public byte[] getBytes() {
      return name.getBytes(US_ASCII);
    }

    @Override
    public String toString() {
      return name;
    }
  }

  private static final class FlatOutput extends CommandOutput<byte[], byte[], List<Object>> {
    FlatOutput() {
      super(ByteArrayCodec.INSTANCE, new ArrayList<>(4));
    }

    @Override
    public void set(ByteBuffer bytes) {
      output.add(bytes == null ? null : codec.decodeValue(bytes));
    }

    @Override
    public void set(long number) {
      output.add(number);
    }

    @Override
    public void set(double number) {
      output.add(number);
    }

    @Override
    public void set(boolean truth) {
      output.add(truth ? 1L : 0L);
    }
  }
}
