package redisguard.localfilter;

import java.nio.ByteBuffer;
import redisguard.commands.Sync;

/** One layer in the module's default layout, as "The bits of an id" in docs/design.md has it. */
final class Layer {
  /** The most that one array can hold. */
  static final long MAX_BYTES = (Integer.MAX_VALUE - 8L) * Long.BYTES;

  private static final int BLOCK_BYTES = 64;
  private static final int BLOCK_WORDS = BLOCK_BYTES / Long.BYTES;
  private static final int PROBE_BITS = 9;
  private static final int PROBES_PER_WORD = 7;
  private static final long STEP = 0x9e3779b97f4a7c15L;

  final Sync.Shape shape;
  final long[] words;
  private final long salt;
  private final long blocks;
  private final int probes;

  Layer(int number, Sync.Shape shape) {
    if (shape.probes() == 0 || shape.bytes() <= 0 || shape.bytes() % BLOCK_BYTES != 0) {
      throw Sync.malformed("layers");
    }
    this.shape = shape;
    words = new long[Math.toIntExact(shape.bytes() / Long.BYTES)];
    salt = mix(number + 1);
    blocks = shape.bytes() / BLOCK_BYTES;
    probes = shape.probes();
  }

  boolean mayHold(long hash) {
    long state = hash ^ salt;
    int block = firstWord(state);
    // No branch on a bit, since half of them are set and it could not be predicted.
    long all = 1;
    for (int left = probes; left > 0 && all != 0; left -= PROBES_PER_WORD) {
      state += STEP;
      long numbers = mix(state);
      for (int count = Math.min(left, PROBES_PER_WORD); count > 0; count--) {
        all &= words[block + wordOf(numbers)] >>> numbers;
        numbers >>>= PROBE_BITS;
      }
    }
    return all != 0;
  }

  void add(long hash) {
    long state = hash ^ salt;
    int block = firstWord(state);
    for (int left = probes; left > 0; left -= PROBES_PER_WORD) {
      state += STEP;
      long numbers = mix(state);
      for (int count = Math.min(left, PROBES_PER_WORD); count > 0; count--) {
        words[block + wordOf(numbers)] |= 1L << numbers;
        numbers >>>= PROBE_BITS;
      }
    }
  }

  /** ORs little-endian bytes in. They need not begin or end with a word. */
  void merge(long offset, ByteBuffer bits) {
    if (offset < 0 || offset > shape.bytes() - bits.remaining()) {
      throw Sync.malformed("offset");
    }
    for (long at = offset; bits.hasRemaining(); ) {
      int word = (int) (at / Long.BYTES);
      if (at % Long.BYTES == 0 && bits.remaining() >= Long.BYTES) {
        words[word] |= bits.getLong();
        at += Long.BYTES;
      } else {
        words[word] |= Byte.toUnsignedLong(bits.get()) << (at % Long.BYTES * Byte.SIZE);
        at++;
      }
    }
  }

  private int firstWord(long state) {
    long mixed = mix(state);
    // Java 17 has no unsignedMultiplyHigh.
    long block = Math.multiplyHigh(mixed, blocks) + (mixed >> 63 & blocks);
    return (int) block * BLOCK_WORDS;
  }

  /** Of the lowest 9-bit number. Its other six bits are all that a shift looks at. */
  private static int wordOf(long numbers) {
    return (int) numbers >>> 6 & BLOCK_WORDS - 1;
  }

  /** The finaliser of SplitMix64. */
  private static long mix(long word) {
    word = (word ^ word >>> 30) * 0xbf58476d1ce4e5b9L;
    word = (word ^ word >>> 27) * 0x94d049bb133111ebL;
    return word ^ word >>> 31;
  }
}
