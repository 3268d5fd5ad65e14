package redisguard;

import static java.nio.charset.StandardCharsets.UTF_8;

/** Turns values into the bytes that Redis stores, and back. */
public interface Codec<V> {
  Codec<String> STRING = of(text -> text.getBytes(UTF_8), bytes -> new String(bytes, UTF_8));

  /** Copies, because the local cache and other callers share the stored array. */
  Codec<byte[]> BYTES = of(byte[]::clone, byte[]::clone);

  byte[] encode(V value) throws Exception;

  V decode(byte[] bytes) throws Exception;

  /** Whether what it has decoded from these bytes never changes, so that callers may share it. */
  default boolean isImmutable(byte[] bytes) {
    return false;
  }

  /** A codec from two functions, such as a JSON mapper's. */
  static <V> Codec<V> of(Conversion<V, byte[]> encoder, Conversion<byte[], V> decoder) {
    return new Codec<>() {
      @Override
      public byte[] encode(V value) throws Exception {
        return encoder.apply(value);
      }

      @Override
      public V decode(byte[] bytes) throws Exception {
        return decoder.apply(bytes);
      }
    };
  }

  /** A function that may throw. */
  @FunctionalInterface
  interface Conversion<A, B> {
    B apply(A input) throws Exception;
  }
}
