package redisguard.localfilter;

import static java.nio.ByteOrder.LITTLE_ENDIAN;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import redisguard.commands.Sync;

class LayerTest {
  private static final Path VECTORS = Path.of("../../tests/fixtures/filter-vectors.tsv");

  @Test
  void hashesAndBitsAreTheModules() throws IOException {
    List<String> lines =
        Files.readAllLines(VECTORS).stream().filter(line -> !line.startsWith("#")).toList();
    assertFalse(lines.isEmpty());
    for (String line : lines) {
      String[] cells = line.split("\t");
      long hash = new FilterBits(Long.parseUnsignedLong(cells[1], 16)).hash(cells[0]);
      assertEquals(Long.parseUnsignedLong(cells[2], 16), hash, line);
      int number = Integer.parseInt(cells[3]);
      var shape = new Sync.Shape(Integer.parseInt(cells[5]), Long.parseLong(cells[4]));
      List<Long> bits = Stream.of(cells[6].split(",")).map(Long::valueOf).toList();

      Layer merged = new Layer(number, shape);
      for (long bit : bits) {
        assertFalse(merged.mayHold(hash), line);
        merged.merge(bit / 8, bytes((byte) (1 << bit % 8)));
      }
      assertTrue(merged.mayHold(hash), line);

      Layer added = new Layer(number, shape);
      added.add(hash);
      assertArrayEquals(merged.words, added.words, line);
    }
  }

  @Test
  void addSetsWhatLookupReadsWithAnyNumberOfProbes() {
    for (int probes = 1; probes <= 64; probes++) {
      Layer layer = new Layer(0, new Sync.Shape(probes, 640));
      assertFalse(layer.mayHold(probes));
      layer.add(probes);
      assertTrue(layer.mayHold(probes));
    }
  }

  @Test
  void shapesAndChunksThatCannotBeAreRefused() {
    for (var shape : List.of(new Sync.Shape(0, 64), new Sync.Shape(1, 0), new Sync.Shape(1, 72))) {
      assertThrows(IllegalArgumentException.class, () -> new Layer(0, shape));
    }
    Layer layer = new Layer(0, new Sync.Shape(1, 64));
    for (long offset : new long[] {-1, 63, Long.MAX_VALUE}) {
      assertThrows(IllegalArgumentException.class, () -> layer.merge(offset, bytes(new byte[2])));
    }
  }

  private static ByteBuffer bytes(byte... bytes) {
    return ByteBuffer.wrap(bytes).order(LITTLE_ENDIAN);
  }
}
