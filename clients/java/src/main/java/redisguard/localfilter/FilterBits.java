package redisguard.localfilter;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.dynatrace.hash4j.hashing.Hasher64;
import com.dynatrace.hash4j.hashing.Hashing;
import java.util.Arrays;
import java.util.List;
import redisguard.commands.Sync;

/**
 * The bits of one generation of a filter. A lookup takes no lock: bits are only ever set, so one
 * that races with a change sees at least all that was published before it.
 */
public final class FilterBits {
  private final long seed;
  private final Hasher64 hasher;
  private volatile Layer[] layers = {};

  public FilterBits(long seed) {
    this.seed = seed;
    hasher = Hashing.xxh3_64(seed);
  }

  public boolean lacks(String id) {
    long hash = hash(id);
    for (Layer layer : layers) {
      if (layer.mayHold(hash)) {
        return false;
      }
    }
    return true;
  }

  long hash(String id) {
    return hasher.hashBytesToLong(id.getBytes(UTF_8));
  }

  public long bytes() {
    return Arrays.stream(layers).mapToLong(layer -> layer.shape.bytes()).sum();
  }

  /** For an add that no sync has brought yet. */
  synchronized void add(String id) {
    if (layers.length > 0) {
      layers[layers.length - 1].add(hash(id));
    }
  }

  /** Takes in a reply's layers, chunk and adds. If that throws, these bits are of no more use. */
  public synchronized void apply(Sync sync) {
    if (sync.seed() != seed) {
      throw Sync.malformed("seed");
    }
    grow(sync.layers());
    Sync.Chunk chunk = sync.chunk();
    if (chunk.bits().hasRemaining()) {
      layer(chunk.layer(), "layer").merge(chunk.offset(), chunk.bits());
    }
    sync.adds().forEach(add -> layer(add.layer(), "adds").add(add.hash()));
  }

  private void grow(List<Sync.Shape> shapes) {
    if (shapes.isEmpty() || shapes.size() < layers.length) {
      throw Sync.malformed("layers");
    }
    Layer[] grown = Arrays.copyOf(layers, shapes.size());
    for (int number = 0; number < grown.length; number++) {
      if (grown[number] == null) {
        grown[number] = new Layer(number, shapes.get(number));
      } else if (!grown[number].shape.equals(shapes.get(number))) {
        throw Sync.malformed("layers");
      }
    }
    layers = grown;
  }

  private Layer layer(long number, String field) {
    if (number < 0 || number >= layers.length) {
      throw Sync.malformed(field);
    }
    return layers[(int) number];
  }
}
