package redisguard.values;

import static java.util.stream.Collectors.toMap;

import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** The number that each stored node begins with. Those of scalars and kinds follow these. */
final class Tags {
  static final int NULL = 0;
  static final int REFERENCE = 1;
  static final int OBJECT = 2;
  static final int ENUM = 3;
  static final int CONSTANT = 4;
  static final int ARRAY = 5;
  static final int ENUM_CLASS = 6;
  static final int FIRST_SCALAR = 7;
  static final int FIRST_KIND = FIRST_SCALAR + Scalar.ALL.size();

  /** A graph is walked on its caller's stack. */
  static final int DEEPEST = 400;

  static final List<Kind> KINDS =
      Stream.concat(Containers.ALL.stream(), Compounds.ALL.stream()).toList();

  private static final List<Class<?>> CLASSES =
      Stream.<Class<?>>concat(Scalar.ALL.stream().map(Scalar::type), KINDS.stream().map(Kind::type))
          .toList();

  /** Stored with each value, so that a release with other numbers takes it for a miss. */
  static final int SIGNATURE = CLASSES.toString().hashCode();

  private static final Map<Class<?>, Integer> BY_CLASS =
      IntStream.range(0, CLASSES.size())
          .boxed()
          .collect(toMap(CLASSES::get, index -> FIRST_SCALAR + index));

  private Tags() {}

  /** OBJECT for a class that is neither a scalar nor a kind. */
  static int of(Class<?> type) {
    return BY_CLASS.getOrDefault(type, OBJECT);
  }

  static boolean isScalar(int tag) {
    return tag >= FIRST_SCALAR && tag < FIRST_KIND;
  }

  /** Null if it is none. */
  static Kind kindOf(Class<?> type) {
    int tag = of(type);
    return tag < FIRST_KIND ? null : KINDS.get(tag - FIRST_KIND);
  }
}
