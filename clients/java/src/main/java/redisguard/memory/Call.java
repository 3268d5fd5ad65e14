package redisguard.memory;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** A command's arguments, as a client of ours spells them. */
record Call(List<byte[]> arguments, long now) {
  String text(int index) {
    return new String(arguments.get(index), UTF_8);
  }

  String key() {
    return text(0);
  }

  /** A duration in milliseconds, or the default if there is none at that place. */
  long millis(int index, long usual) {
    boolean isDuration = index < arguments.size() && text(index).matches("\\d+ms");
    return isDuration ? Long.parseLong(text(index).replace("ms", "")) : usual;
  }

  /** All the words after a keyword, or none. */
  List<String> after(String keyword) {
    return IntStream.range(1, arguments.size())
        .mapToObj(this::text)
        .dropWhile(word -> !word.equals(keyword))
        .skip(1)
        .toList();
  }

  /** Null without it. */
  String option(String keyword) {
    return after(keyword).stream().findFirst().orElse(null);
  }

  long option(String keyword, long usual) {
    String word = option(keyword);
    return word == null ? usual : Long.parseLong(word.replace("ms", ""));
  }

  boolean has(String flag) {
    return IntStream.range(1, arguments.size()).mapToObj(this::text).anyMatch(flag::equals);
  }

  /** So that a value or an id cannot pass for a keyword. */
  Call without(int from, int count) {
    List<byte[]> rest = new ArrayList<>(arguments);
    rest.subList(from, from + count).clear();
    return new Call(rest, now);
  }

  /** Texts become bytes, and flags and numbers longs. */
  static List<Object> reply(Object... parts) {
    return Stream.of(parts).map(Call::part).toList();
  }

  private static Object part(Object part) {
    if (part instanceof Boolean flag) {
      return flag ? 1L : 0L;
    }
    if (part instanceof Number number) {
      return number.longValue();
    }
    return part instanceof String text ? text.getBytes(UTF_8) : part;
  }
}
