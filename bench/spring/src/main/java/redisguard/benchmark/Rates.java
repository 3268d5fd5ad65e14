package redisguard.benchmark;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Locale;

/** One row's rates, round by round. */
final class Rates {
  private final List<Double> ours = new ArrayList<>();
  private final List<Double> theirs = new ArrayList<>();
  private final List<Double> ratios = new ArrayList<>();

  void add(double our, double their) {
    ours.add(our);
    theirs.add(their);
    ratios.add(our / their);
  }

  private static double median(List<Double> values) {
    List<Double> sorted = values.stream().sorted().toList();
    return (sorted.get((sorted.size() - 1) / 2) + sorted.get(sorted.size() / 2)) / 2;
  }

  /** The cells of a Markdown row. */
  @Override
  public String toString() {
    return String.format(
        Locale.ROOT,
        "%,.0f | %,.0f | %.2f× | %.2f to %.2f",
        median(ours),
        median(theirs),
        median(ratios),
        Collections.min(ratios),
        Collections.max(ratios));
  }
}
