package redisguard.benchmark;

import java.util.Arrays;
import java.util.Locale;

/** Measurements of one thing. */
final class Samples {
  private double[] values = new double[1024];
  private int count;

  void add(double value) {
    if (count == values.length) {
      values = Arrays.copyOf(values, 2 * count);
    }
    values[count++] = value;
  }

  void addAll(Samples other) {
    Arrays.stream(other.values, 0, other.count).forEach(this::add);
  }

  int count() {
    return count;
  }

  /** Adds the microseconds that it takes. */
  void time(Runnable work) {
    long began = System.nanoTime();
    work.run();
    add((System.nanoTime() - began) / 1e3);
  }

  double median() {
    return quantile(0.5);
  }

  /** Two cells of a Markdown row. */
  String medianAndP99() {
    return String.format(Locale.ROOT, "%,.0f | %,.0f", median(), quantile(0.99));
  }

  double quantile(double share) {
    Arrays.sort(values, 0, count);
    return count == 0 ? Double.NaN : values[Math.min(count - 1, (int) (share * count))];
  }
}
