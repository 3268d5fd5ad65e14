package redisguard.values;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.Arrays;
import java.util.Objects;

/** Reads what an {@link Output} wrote. Anything else ends in a runtime exception. */
final class Input {
  private final byte[] bytes;
  private int at;

  Input(byte[] bytes, int from) {
    this.bytes = bytes;
    at = from;
  }

  long number() {
    long bits = 0;
    for (int shift = 0; ; shift += 7) {
      byte next = bytes[at++];
      bits |= (long) (next & 0x7f) << shift;
      if (next >= 0) {
        return bits >>> 1 ^ -(bits & 1);
      }
    }
  }

  int small() {
    return (int) number();
  }

  /** Of things that take a byte or more each, so that no count can fill the heap. */
  int count() {
    long count = number();
    Objects.checkFromIndexSize(at, count, bytes.length);
    return (int) count;
  }

  byte[] bytes() {
    int length = count();
    at += length;
    return Arrays.copyOfRange(bytes, at - length, at);
  }

  String text() {
    int length = count();
    at += length;
    return new String(bytes, at - length, length, UTF_8);
  }

  void skipText() {
    int length = count();
    at += length;
  }

  boolean isAtEnd() {
    return at == bytes.length;
  }
}
