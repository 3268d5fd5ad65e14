package redisguard.values;

import static java.util.Objects.requireNonNull;

import java.lang.reflect.Array;
import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.IntStream;

/** Reads what a {@link GraphWriter} wrote. */
final class GraphReader {
  private final Classes classes;
  private final Input in;
  private final boolean isCyclic;
  private final List<Object> objects = new ArrayList<>();
  private final List<Layout> layouts = new ArrayList<>();

  /** In a cycle a key is unfinished when it is read, so it cannot yet be hashed or compared. */
  private final List<Runnable> lateFills = new ArrayList<>(0);

  /** Sets and maps that may have been built with other hash codes than their keys have now. */
  private final List<Object> doubted = new ArrayList<>(0);

  private int depth;

  GraphReader(Classes classes, Input in, boolean isCyclic) {
    this.classes = classes;
    this.in = in;
    this.isCyclic = isCyclic;
  }

  Object read() throws ReflectiveOperationException {
    Object value = node();
    lateFills.forEach(Runnable::run);
    return value;
  }

  /** Apart from the read, since a lookup may leave a cached view in a library's map. */
  void requireWhole() {
    if (!in.isAtEnd() || !doubted.stream().allMatch(Items::findsItsKeys)) {
      throw new NotStorable("has a set or a map that would not find its keys");
    }
  }

  private Object node() throws ReflectiveOperationException {
    int tag = in.small();
    if (Tags.isScalar(tag)) {
      return Scalar.ALL.get(tag - Tags.FIRST_SCALAR).reader().apply(in);
    }
    return switch (tag) {
      case Tags.NULL -> null;
      case Tags.REFERENCE -> requireNonNull(objects.get(in.small()));
      case Tags.ENUM -> constantOf(layout().type, in.text());
      case Tags.ENUM_CLASS -> layout().type.asSubclass(Enum.class);
      default -> withIdentity(tag);
    };
  }

  private Object withIdentity(int tag) throws ReflectiveOperationException {
    Objects.checkIndex(depth++, Tags.DEEPEST);
    int index = objects.size();
    objects.add(null);
    switch (tag) {
      case Tags.OBJECT -> object(layout(), index);
      case Tags.ARRAY -> array(layout().type.getComponentType(), index);
      case Tags.CONSTANT -> {
        Field field = classes.holder(in.text()).getDeclaredField(in.text());
        objects.set(index, requireNonNull(Constants.valueOf(field)));
      }
      default -> {
        Kind kind = Tags.KINDS.get(tag - Tags.FIRST_KIND);
        objects.set(index, kind.make().apply(nodes()));
        if (kind.traits().contains(Kind.Trait.FILLED)) {
          fill(objects.get(index));
        }
      }
    }
    depth--;
    return objects.get(index);
  }

  private void object(Layout layout, int index) throws ReflectiveOperationException {
    if (layout.isRecord) {
      objects.set(index, layout.make(nodes(layout.fields.length)));
      return;
    }
    Object value = layout.make();
    objects.set(index, value);
    for (Field field : layout.fields) {
      field.set(value, node());
    }
    if (layout.hasItems) {
      fill(value);
    } else if (layout.hasKeys) {
      doubted.add(value);
    }
  }

  private void array(Class<?> component, int index) throws ReflectiveOperationException {
    if (component == byte.class) {
      objects.set(index, in.bytes());
      return;
    }
    int length = in.count();
    objects.set(index, Array.newInstance(component, length));
    for (int at = 0; at < length; at++) {
      Array.set(objects.get(index), at, node());
    }
  }

  private void fill(Object container) throws ReflectiveOperationException {
    Object[] items = nodes();
    if (isCyclic && !(container instanceof List) && hasObjectKeys(container, items)) {
      lateFills.add(() -> Items.fill(container, items));
      doubted.add(container);
    } else {
      Items.fill(container, items);
    }
  }

  private static boolean hasObjectKeys(Object container, Object[] items) {
    int width = container instanceof Map ? 2 : 1;
    return IntStream.range(0, items.length / width)
        .mapToObj(at -> items[width * at])
        .filter(key -> key != null && !(key instanceof Enum))
        .anyMatch(key -> !Tags.isScalar(Tags.of(key.getClass())));
  }

  private Object[] nodes() throws ReflectiveOperationException {
    return nodes(in.count());
  }

  private Object[] nodes(int count) throws ReflectiveOperationException {
    Object[] values = new Object[count];
    for (int at = 0; at < count; at++) {
      values[at] = node();
    }
    return values;
  }

  private Layout layout() throws ClassNotFoundException {
    int index = in.small();
    if (index >= 0) {
      return layouts.get(index);
    }
    long shape = in.number();
    Layout layout = classes.withShape(shape);
    if (layout == null) {
      layout = classes.admit(in.text(), shape);
    } else {
      in.skipText();
    }
    layouts.add(layout);
    return layout;
  }

  @SuppressWarnings({"unchecked", "rawtypes"})
  private static Object constantOf(Class<?> type, String name) {
    return Enum.valueOf((Class) type, name);
  }
}
