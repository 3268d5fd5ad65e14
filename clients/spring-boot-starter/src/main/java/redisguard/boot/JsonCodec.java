package redisguard.boot;

import com.fasterxml.jackson.annotation.JsonAutoDetect.Visibility;
import com.fasterxml.jackson.annotation.JsonCreator;
import com.fasterxml.jackson.annotation.PropertyAccessor;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.databind.DeserializationContext;
import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.JavaType;
import com.fasterxml.jackson.databind.JsonDeserializer;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import com.fasterxml.jackson.databind.SerializationFeature;
import com.fasterxml.jackson.databind.introspect.NopAnnotationIntrospector;
import com.fasterxml.jackson.databind.json.JsonMapper;
import com.fasterxml.jackson.databind.module.SimpleModule;
import com.fasterxml.jackson.databind.type.TypeFactory;
import com.fasterxml.jackson.datatype.jdk8.Jdk8Module;
import com.fasterxml.jackson.datatype.jsr310.JavaTimeModule;
import com.fasterxml.jackson.module.paramnames.ParameterNamesModule;
import java.io.IOException;
import java.util.stream.Stream;
import org.springframework.core.ResolvableType;
import redisguard.Codec;

/**
 * Stores a value's fields as JSON. The application's mapper and annotations play no part: they
 * shape what its callers may see, and a cache must give back everything.
 */
final class JsonCodec implements Codec<Object> {
  private static final ObjectMapper MAPPER =
      JsonMapper.builder()
          .annotationIntrospector(NopAnnotationIntrospector.instance)
          .visibility(PropertyAccessor.ALL, Visibility.NONE)
          .visibility(PropertyAccessor.FIELD, Visibility.ANY)
          .visibility(PropertyAccessor.CREATOR, Visibility.ANY)
          .addModules(new Jdk8Module(), new JavaTimeModule())
          .addModule(new ParameterNamesModule(JsonCreator.Mode.PROPERTIES))
          .addModule(new SimpleModule().addDeserializer(Object.class, new NoGuessing()))
          .enable(SerializationFeature.WRITE_DATES_WITH_ZONE_ID)
          .disable(SerializationFeature.WRITE_DATES_AS_TIMESTAMPS)
          .disable(SerializationFeature.FAIL_ON_EMPTY_BEANS)
          .disable(DeserializationFeature.ADJUST_DATES_TO_CONTEXT_TIME_ZONE)
          .build();

  private final ObjectReader reader;

  /** The value would not come back as it is. */
  static final class NotStorable extends RuntimeException {
    private static final long serialVersionUID = 1;

    NotStorable(Object value, String why) {
      super("JSON cannot hold this " + value.getClass().getName() + ": " + why);
    }
  }

  JsonCodec(ResolvableType type) {
    reader = MAPPER.readerFor(javaType(type, 0));
  }

  /** A type such as {@code T extends Comparable<T>} has no end, hence the depth. */
  private static JavaType javaType(ResolvableType type, int depth) {
    TypeFactory types = MAPPER.getTypeFactory();
    if (type.isArray()) {
      return types.constructArrayType(javaType(type.getComponentType(), depth));
    }
    if (!type.hasGenerics() || depth > 8) {
      return types.constructType(type.toClass());
    }
    return types.constructParametricType(
        type.toClass(),
        Stream.of(type.getGenerics()).map(it -> javaType(it, depth + 1)).toArray(JavaType[]::new));
  }

  @Override
  public byte[] encode(Object value) {
    try {
      byte[] json = MAPPER.writeValueAsBytes(value);
      Object copy = decode(json);
      if (copy.getClass() != value.getClass() && !reader.getValueType().isContainerType()) {
        throw new NotStorable(value, "it would come back as a " + copy.getClass().getName());
      }
      return json;
    } catch (IOException e) {
      throw new NotStorable(value, e.getMessage());
    }
  }

  @Override
  public Object decode(byte[] json) throws IOException {
    Object value = reader.readValue(json);
    // A field that the JSON lacks would be left empty. Written again, it shows in the length.
    if (!(value instanceof String) && MAPPER.writeValueAsBytes(value).length != json.length) {
      throw new IOException("the class has other fields than the JSON");
    }
    return value;
  }

  /** Jackson would make a map of an object, and an Integer of a Long. */
  private static final class NoGuessing extends JsonDeserializer<Object> {
    @Override
    public Object deserialize(JsonParser parser, DeserializationContext context)
        throws IOException {
      throw new IOException("the declared type Object does not say what to read");
    }
  }
}
