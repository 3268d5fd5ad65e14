package redisguard;

import static java.nio.charset.StandardCharsets.US_ASCII;
import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.CompletableFuture.failedFuture;

import io.lettuce.core.api.StatefulConnection;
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

/** One command. Its reply is a flat list of byte arrays, longs and nulls. */
final class Request {
  private final Name name;
  private final CommandArgs<byte[], byte[]> args = new CommandArgs<>(ByteArrayCodec.INSTANCE);
  private String key = "";

  Request(String name) {
    this.name = new Name(name);
  }

  /** A GUARD command, which a cluster routes by this key. */
  static Request guard(String verb, String key) {
    return new Request("GUARD." + verb).key(key);
  }

  Request key(String text) {
    key = text;
    args.addKey(text.getBytes(UTF_8));
    return this;
  }

  /** Adds bytes, a duration, or anything else as text. Null adds nothing. */
  Request add(Object argument) {
    if (argument instanceof byte[] bytes) {
      args.add(bytes);
    } else if (argument instanceof Duration duration) {
      args.add(duration.toMillis() + "ms");
    } else if (argument != null) {
      args.add(argument.toString().getBytes(UTF_8));
    }
    return this;
  }

  Request option(String keyword, Object argument) {
    return argument == null ? this : add(keyword).add(argument);
  }

  Request flag(String keyword, boolean isSet) {
    return isSet ? add(keyword) : this;
  }

  /** The future fails with a {@link GuardException}. */
  CompletableFuture<List<Object>> sendOn(StatefulConnection<byte[], byte[]> connection) {
    var command = new AsyncCommand<>(new Command<>(name, new FlatOutput(), args));
    connection.dispatch(command);
    return command.exceptionallyCompose(
        error -> failedFuture(Errors.translate(name + " " + key, error)));
  }

  static boolean isOne(List<Object> reply) {
    return Long.valueOf(1).equals(reply.get(0));
  }

  /** The reply's first part. */
  static String text(List<Object> reply) {
    return new String((byte[]) reply.get(0), UTF_8);
  }

  private record Name(String text) implements ProtocolKeyword {
    @Override
    public byte[] getBytes() {
      return text.getBytes(US_ASCII);
    }

    @Override
    public String toString() {
      return text;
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
