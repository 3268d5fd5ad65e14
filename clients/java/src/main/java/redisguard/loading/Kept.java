package redisguard.loading;

import java.util.function.Function;
import redisguard.Codec;
import redisguard.Outcome;
import redisguard.Status;

/** An answer in the local cache. A value that nobody can change is decoded only once. */
public final class Kept {
  private record Decoded(Codec<?> codec, Outcome<?> outcome) {}

  final Status status;
  final byte[] value;
  private volatile Decoded decoded;

  Kept(Status status, byte[] value) {
    this.status = status;
    this.value = value;
  }

  /** The function gives null for a value that it cannot decode, and then so does this. */
  @SuppressWarnings("unchecked")
  public <V> Outcome<V> decode(Codec<V> codec, Function<Outcome<byte[]>, Outcome<V>> decode) {
    Decoded known = decoded;
    if (known != null && known.codec == codec) {
      return (Outcome<V>) known.outcome;
    }
    Outcome<V> outcome = decode.apply(Outcome.of(status, value));
    if (outcome != null && value != null && codec.isImmutable(value)) {
      decoded = new Decoded(codec, outcome);
    }
    return outcome;
  }
}
