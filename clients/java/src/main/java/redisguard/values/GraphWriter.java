package redisguard.values;

import java.lang.reflect.Array;
import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.HashMap;
import java.util.HashSet;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.stream.Stream;

/**
 * Writes an object and all that it refers to. A second writer then walks the copy that those bytes
 * give, and stops at the first place where it would write something else.
 */
final class GraphWriter {
  private final Classes classes;
  private final Output out = new Output();
  private final Map<Object, Integer> indexes = new IdentityHashMap<>();
  private final List<Layout> layouts = new ArrayList<>();

  /** By index, the objects that are still being written, and those of them not yet made. */
  private final BitSet open = new BitSet();

  private final BitSet unmade = new BitSet();

  /** What must be equal in the copy, though the bytes do not show it. */
  private final List<Object> witnesses;

  /** The original's bytes, while a copy is walked. Otherwise null. */
  private final byte[] expected;

  private int checkedBytes;
  private int checkedWitnesses;
  private int depth;

  /** How many have been written. Their hash codes differ from one JVM to the next. */
  private int enums;

  /** The class of the first item of the collection whose comparator comes next. */
  private Class<?> itemClass = Object.class;

  boolean isCyclic;
  boolean isImmutable = true;

  GraphWriter(Classes classes) {
    this(classes, new ArrayList<>(), null);
  }

  private GraphWriter(Classes classes, List<Object> witnesses, byte[] expected) {
    this.classes = classes;
    this.witnesses = witnesses;
    this.expected = expected;
  }

  byte[] write(Object value) {
    node(value);
    return out.toArray();
  }

  /** Throws unless the copy is the same as what this writer has written, as those bytes. */
  void requireSame(Object copy, byte[] bytes) {
    new GraphWriter(classes, witnesses, bytes).node(copy);
  }

  private void node(Object value) {
    int tag = value == null ? Tags.NULL : Tags.of(value.getClass());
    if (value == null) {
      out.number(tag);
    } else if (Tags.isScalar(tag)) {
      out.number(tag);
      Scalar.ALL.get(tag - Tags.FIRST_SCALAR).write(out, value);
      if (!witness(value)) {
        throw changed();
      }
    } else if (value instanceof Enum<?> constant) {
      begin(Tags.ENUM, constant.getDeclaringClass());
      out.text(constant.name());
      enums++;
    } else if (value instanceof Class<?> type && type.isEnum()) {
      begin(Tags.ENUM_CLASS, type);
    } else {
      withIdentity(tag == Tags.OBJECT ? Entities.loaded(value) : value, tag);
    }
    check();
  }

  private void withIdentity(Object value, int tag) {
    int index = indexes.size();
    Integer earlier = indexes.putIfAbsent(value, index);
    if (earlier != null) {
      if (unmade.get(earlier)) {
        throw new NotStorable("leads back to the record or immutable collection that holds it");
      }
      isCyclic |= open.get(earlier);
      out.number(Tags.REFERENCE);
      out.number(earlier);
      return;
    }
    if (++depth > Tags.DEEPEST) {
      throw new NotStorable("is nested more than " + Tags.DEEPEST + " deep");
    }
    open.set(index);
    if (tag != Tags.OBJECT) {
      kind(value, tag, index);
    } else if (value.getClass().isArray()) {
      array(value);
    } else {
      object(value, index);
    }
    open.clear(index);
    depth--;
  }

  private void kind(Object value, int tag, int index) {
    Kind kind = Tags.KINDS.get(tag - Tags.FIRST_KIND);
    isImmutable &= !kind.traits().contains(Kind.Trait.MUTABLE);
    out.number(tag);
    checkKeys(value, kind.traits().contains(Kind.Trait.HASHED));
    Object[] items = kind.traits().contains(Kind.Trait.FILLED) ? Items.of(value) : null;
    if (items != null && items.length > 0 && items[0] != null) {
      itemClass = items[0].getClass();
    }
    unmade.set(index);
    nodes(kind.split().apply(value));
    unmade.clear(index);
    if (items != null) {
      nodes(items);
    }
  }

  private void array(Object array) {
    isImmutable = false;
    begin(Tags.ARRAY, array.getClass());
    if (array instanceof byte[] bytes) {
      out.bytes(bytes);
    } else {
      Object[] items = new Object[Array.getLength(array)];
      Arrays.setAll(items, at -> Array.get(array, at));
      nodes(items);
    }
  }

  private void object(Object value, int index) {
    Layout layout = Layout.of(value.getClass());
    Field constant = Constants.find(value, layout.type);
    if (constant != null || !layout.isCopyable()) {
      constant(constant == null ? findElsewhere(value) : constant);
      return;
    }
    isImmutable &= layout.isImmutable;
    unmade.set(index, layout.isRecord);
    begin(Tags.OBJECT, layout.type);
    final int enumsBefore = enums;
    boolean isHibernates = Entities.isHibernates(layout.type);
    for (Field field : layout.fields) {
      try {
        node(isHibernates ? Entities.keepingOrder(field.get(value)) : field.get(value));
      } catch (NotStorable e) {
        throw e.in(field);
      } catch (IllegalAccessException e) {
        throw new IllegalStateException(e);
      }
    }
    unmade.clear(index);
    if (enums > enumsBefore && layout.keepsHashes(value) && hashesEnum(value, layout)) {
      throw new NotStorable("keeps a hash code that may come from an enum, and differ in each JVM");
    }
    if (layout.hasItems) {
      checkKeys(value, layout.base == HashMap.class || layout.base == HashSet.class);
      nodes(Items.of(value));
    }
  }

  /** A map hashes its keys alone. */
  private boolean hashesEnum(Object value, Layout layout) {
    if (!layout.hasKeys) {
      return true;
    }
    GraphWriter ofKeys = new GraphWriter(classes);
    ofKeys.nodes(Items.keys(value).toArray());
    return ofKeys.enums > 0;
  }

  /** A lambda cannot be copied, but may be a constant of a class nearby. */
  private Field findElsewhere(Object value) {
    Class<?> type = value.getClass();
    return Stream.of(
            Stream.of(itemClass, type.getNestHost()),
            layouts.stream().<Class<?>>map(layout -> layout.type),
            classes.holders().stream())
        .flatMap(holders -> holders)
        .map(holder -> Constants.find(value, holder))
        .filter(Objects::nonNull)
        .findFirst()
        .orElseThrow(
            () ->
                new NotStorable(
                    type.isHidden()
                        ? "holds a lambda. If it is a comparator, keep it in a static final field"
                        : "holds a " + type.getName() + ", which cannot be copied"));
  }

  private void constant(Field field) {
    classes.addHolder(field.getDeclaringClass());
    out.number(Tags.CONSTANT);
    out.text(field.getDeclaringClass().getName());
    out.text(field.getName());
  }

  private void nodes(Object[] values) {
    out.number(values.length);
    for (Object value : values) {
      node(value);
    }
  }

  private void begin(int tag, Class<?> type) {
    Layout layout = Layout.of(type);
    int index = layouts.indexOf(layout);
    out.number(tag);
    out.number(index);
    if (index < 0) {
      classes.admit(layout);
      layouts.add(layout);
      out.number(layout.shape);
      out.text(type.getName());
    }
    check();
  }

  /** A key that hashes by identity has another place in each copy, even if this one agrees. */
  private void checkKeys(Object container, boolean isInHashOrder) {
    if (isInHashOrder) {
      Set<?> keys = Items.keys(container);
      if (keys.size() > 1 && !witness(keys.stream().map(Objects::hashCode).toList())) {
        throw HashOrder.lost();
      }
      if (expected != null && !Items.findsItsKeys(container)) {
        throw changed();
      }
    }
  }

  private boolean witness(Object fact) {
    return expected == null
        ? witnesses.add(fact)
        : checkedWitnesses < witnesses.size() && witnesses.get(checkedWitnesses++).equals(fact);
  }

  private void check() {
    if (expected != null && !out.agreesWith(expected, checkedBytes)) {
      throw changed();
    }
    checkedBytes = out.size();
  }

  private static NotStorable changed() {
    return new NotStorable("would come back changed");
  }
}
