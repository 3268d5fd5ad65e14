package redisguard.values;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.Arrays;

/** A growing array of bytes. */
final class Output {
  private byte[] bytes = new byte[512];
  private int size;

  /** Numbers near zero take one byte. */
  void number(long number) {
    makeRoom(10);
    long rest = number << 1 ^ number >> 63;
    for (; rest >>> 7 != 0; rest >>>= 7) {
      bytes[size++] = (byte) (rest | 0x80);
    }
    bytes[size++] = (byte) rest;
  }

  void bytes(byte[] more) {
    number(more.length);
    makeRoom(more.length);
    System.arraycopy(more, 0, bytes, size, more.length);
    size += more.length;
  }

  void text(String text) {
    bytes(text.getBytes(UTF_8));
  }

  private void makeRoom(int more) {
    if (bytes.length - size < more) {
      bytes = Arrays.copyOf(bytes, Math.max(2 * bytes.length, Math.addExact(size, more)));
    }
  }

  int size() {
    return size;
  }

  /** Whether all from that offset on is in the other array too, at the same place. */
  boolean agreesWith(byte[] other, int from) {
    return size <= other.length && Arrays.equals(bytes, from, size, other, from, size);
  }

  byte[] toArray() {
    return Arrays.copyOf(bytes, size);
  }
}
