package redisguard.values;

import static java.util.Objects.requireNonNullElse;

import java.lang.invoke.MethodType;
import java.nio.ByteBuffer;
import java.util.List;
import redisguard.Codec;

/**
 * Stores any object by its fields, with its classes, order, comparators and cycles. A value is read
 * back before it is stored, and one that would differ is {@link NotStorable}.
 */
public final class ObjectCodec implements Codec<Object> {
  /** Neither JSON nor Java serialization begins so. */
  private static final byte FORMAT = (byte) 0xf7;

  private static final int HEADER = 2 + 2 * Integer.BYTES;
  private static final int CYCLIC = 1;
  private static final int IMMUTABLE = 2;

  private final Classes classes;
  private final Class<?> type;

  /** Zero for none. A list of another class must be a miss, though it is a list. */
  private final int arguments;

  /** For values of a type, with the classes that its type arguments name at any depth. */
  public ObjectCodec(Classes classes, Class<?> type, List<Class<?>> arguments) {
    this.classes = classes;
    this.type = MethodType.methodType(type).wrap().returnType();
    this.arguments = arguments.isEmpty() ? 0 : arguments.toString().hashCode();
    classes.declare(type);
    arguments.forEach(classes::declare);
  }

  @Override
  public byte[] encode(Object value) {
    try {
      GraphWriter writer = new GraphWriter(classes);
      byte[] graph = writer.write(value);
      GraphReader reader = new GraphReader(classes, new Input(graph, 0), writer.isCyclic);
      writer.requireSame(reader.read(), graph);
      reader.requireWhole();
      return ByteBuffer.allocate(HEADER + graph.length)
          .put(FORMAT)
          .put((byte) ((writer.isCyclic ? CYCLIC : 0) | (writer.isImmutable ? IMMUTABLE : 0)))
          .putInt(Tags.SIGNATURE)
          .putInt(arguments)
          .put(graph)
          .array();
    } catch (NotStorable e) {
      throw e;
    } catch (Exception | LinkageError | StackOverflowError e) {
      // The application's own hashCode, compareTo or constructor has failed on the copy.
      Throwable cause = requireNonNullElse(e.getCause(), e);
      throw new NotStorable("cannot be copied: " + cause.getClass().getName());
    }
  }

  @Override
  public Object decode(byte[] bytes) throws ReflectiveOperationException {
    ByteBuffer header = ByteBuffer.wrap(bytes);
    if (header.get(0) != FORMAT || header.getInt(2) != Tags.SIGNATURE) {
      throw new IllegalArgumentException("it is in another format");
    }
    int stored = header.getInt(2 + Integer.BYTES);
    if (stored != arguments && stored != 0 && arguments != 0) {
      throw new IllegalArgumentException("it has other type arguments");
    }
    try {
      var reader = new GraphReader(classes, new Input(bytes, HEADER), (bytes[1] & CYCLIC) != 0);
      Object value = reader.read();
      reader.requireWhole();
      return type.cast(value);
    } catch (LinkageError | StackOverflowError e) {
      throw new IllegalArgumentException(e);
    }
  }

  @Override
  public boolean isImmutable(byte[] bytes) {
    return (bytes[1] & IMMUTABLE) != 0;
  }
}
