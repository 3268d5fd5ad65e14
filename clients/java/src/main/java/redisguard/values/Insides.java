package redisguard.values;

import java.io.IOException;
import java.io.ObjectOutputStream;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.List;

/** What a JDK wrapper hides. Only serialization is shown it, so we watch that begin. */
final class Insides extends ObjectOutputStream {
  private final List<Object> objects = new ArrayList<>();
  private Class<?> enumType;

  private Insides() throws IOException {
    super(OutputStream.nullOutputStream());
    enableReplaceObject(true);
  }

  private static Insides of(Object wrapper) {
    try (Insides insides = new Insides()) {
      insides.writeObject(wrapper);
      return insides;
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** The collection behind an unmodifiable or a synchronized one, which is not touched. */
  static Object backing(Object wrapper) {
    return of(wrapper).objects.get(1);
  }

  /** Of an EnumSet or an EnumMap, even an empty one. */
  static Class<?> enumType(Object container) {
    return Items.keys(container).stream()
        .findFirst()
        .<Class<?>>map(key -> ((Enum<?>) key).getDeclaringClass())
        .orElseGet(() -> of(container).enumType);
  }

  @Override
  protected Object replaceObject(Object object) {
    objects.add(object);
    return objects.size() == 1 ? object : null;
  }

  @Override
  protected void annotateClass(Class<?> type) {
    if (type.isEnum()) {
      enumType = type;
    }
  }
}
