package redisguard.spring;

import static java.time.Duration.ofSeconds;

import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.springframework.cache.Cache;
import org.springframework.cache.support.SimpleValueWrapper;
import org.springframework.core.NestedExceptionUtils;
import org.springframework.core.ResolvableType;
import redisguard.CacheOptions;
import redisguard.Codec;
import redisguard.GuardException;
import redisguard.GuardedCache;
import redisguard.LoadException;
import redisguard.Status;
import redisguard.Transaction;
import redisguard.UnavailableException;
import redisguard.connection.Errors;
import redisguard.values.Classes;
import redisguard.values.NotStorable;
import redisguard.values.ObjectCodec;
import redisguard.values.RoundTrip;

/** Spring's view of a guarded cache, with the rules for transactions. The starter extends it. */
public class SpringCache implements Cache {
  public static final Duration DEFAULT_SETTLE = ofSeconds(2);

  /** For code that uses this cache directly, and so names no type. */
  protected final GuardedCache<Object> cache;

  public final LongAdder hits = new LongAdder();
  public final LongAdder misses = new LongAdder();
  public final LongAdder puts = new LongAdder();
  public final LongAdder evictions = new LongAdder();

  /** Values that were served and not cached. */
  public final LongAdder declined = new LongAdder();

  private final String name;
  private final Classes classes;
  private final Map<ResolvableType, GuardedCache<Object>> views = new ConcurrentHashMap<>();
  private final Set<String> warnings = ConcurrentHashMap.newKeySet();

  /** A put has no tags, so it would outlive theirs. */
  private volatile boolean hasTags;

  /** The cache's options must have been through {@link #withDefaults}. */
  protected SpringCache(String name, GuardedCache<Object> cache, Classes classes) {
    this.name = name;
    this.cache = cache;
    this.classes = classes;
  }

  /** A method is refreshed on its caller's thread, since aspects and tenants live there. */
  public static CacheOptions withDefaults(CacheOptions options) {
    return options.orSettle(DEFAULT_SETTLE).refreshInline(true);
  }

  @Override
  public String getName() {
    return name;
  }

  @Override
  public Object getNativeCache() {
    return cache;
  }

  /** The same cache, for a method of that class that returns this type. */
  public GuardedCache<Object> of(ResolvableType type, Class<?> owner, boolean isTagged) {
    if (isTagged) {
      hasTags = true;
    }
    if (!(cache.codec() instanceof ObjectCodec)) {
      return cache;
    }
    classes.addHolder(owner);
    return views.computeIfAbsent(
        type, it -> cache.withCodec(new ObjectCodec(classes, it.toClass(), arguments(it, 0))));
  }

  /** A type such as {@code T extends Comparable<T>} has no end, hence the depth. */
  private static List<Class<?>> arguments(ResolvableType type, int depth) {
    List<Class<?>> all = new ArrayList<>();
    if (depth < 8 && Stream.of(type.resolveGenerics()).anyMatch(Objects::nonNull)) {
      for (ResolvableType argument : type.getGenerics()) {
        all.add(argument.toClass());
        all.addAll(arguments(argument, depth + 1));
      }
    }
    return all;
  }

  /** The view for this thread to read through, or null if it must go to the database. */
  public GuardedCache<Object> reader(GuardedCache<Object> view) {
    if (Transactions.hasWritten()) {
      return null;
    }
    Transaction snapshot = Transactions.snapshot();
    return snapshot == null ? view : view.within(snapshot);
  }

  /** The id that a key is stored under. */
  public String idOf(Object key) {
    try {
      if (cache.options().hasFilter()) {
        if (KeySpelling.isCompound(key)) {
          throw new IllegalArgumentException(
              "has several parts, but its filter knows rows by one id. Name that, as in"
                  + " key = \"#id\", or use a cache without a filter");
        }
        if (key instanceof String id) {
          return id;
        }
      }
      return KeySpelling.of(key);
    } catch (IllegalArgumentException e) {
      throw new IllegalArgumentException("a key of the cache " + name + " " + e.getMessage(), e);
    }
  }

  /** Counts one id of a guarded read. */
  public void count(Status status, boolean wasLoaded) {
    (wasLoaded || status == Status.LOADED || status.isRefusal() ? misses : hits).increment();
  }

  /** Whether the error only says that a value is not to be cached. Each reason is logged once. */
  public boolean declines(RuntimeException error) {
    if (!(NestedExceptionUtils.getMostSpecificCause(error) instanceof NotStorable why)) {
      return false;
    }
    declined.increment();
    if (warnings.size() < 100 && warnings.add(why.getMessage())) {
      Errors.LOG.log(Level.WARNING, "not cached in " + name + ": " + why.getMessage());
    }
    return true;
  }

  @Override
  @SuppressWarnings("unchecked")
  public <T> T get(Object key, Callable<T> loader) {
    var place = new CachedCall.Place(this, cache, idOf(key), null);
    try {
      return (T) new CachedCall(List.of(place), new Object[0], Extras.NONE, loader).read();
    } catch (LoadException e) {
      throw new ValueRetrievalException(key, loader, e.getCause());
    }
  }

  @Override
  public ValueWrapper get(Object key) {
    String id = idOf(key);
    var found = Optional.ofNullable(reader(cache)).flatMap(reader -> reader.peek(id));
    (found.isPresent() ? hits : misses).increment();
    return found.map(outcome -> new SimpleValueWrapper(outcome.value().orElse(null))).orElse(null);
  }

  @Override
  @SuppressWarnings("unchecked")
  public <T> T get(Object key, Class<T> type) {
    classes.declare(type);
    ValueWrapper wrapper = get(key);
    Object value = wrapper == null ? null : wrapper.get();
    if (value != null && type != null && !type.isInstance(value)) {
      throw new IllegalStateException("the cached value of " + key + " is not a " + type.getName());
    }
    return (T) value;
  }

  /** A value that cannot be stored is an error here, since nobody else may have it. */
  @Override
  public void put(Object key, Object value) {
    String id = idOf(key);
    Transaction snapshot = Transactions.snapshot();
    putLater(cache, id, value, bytes -> store(id, bytes, snapshot));
  }

  /** A method's result. It evicts if the key was written since the checkpoint, or with none. */
  void putResult(GuardedCache<Object> view, String id, Object value, String checkpoint) {
    try {
      Transactions.requireNothingUnsaved();
      putLater(
          view,
          id,
          value,
          bytes -> {
            if (checkpoint == null) {
              remove(id);
            } else {
              write(() -> raw().replace(id, bytes, checkpoint));
            }
          });
    } catch (NotStorable e) {
      declines(e);
      Transactions.evictAfterCommit(() -> remove(id));
    } catch (GuardException e) {
      if (!declines(e)) {
        throw e;
      }
    }
  }

  /** Now, or with the commit. It evicts instead if the value is changed before then. */
  private void putLater(
      GuardedCache<Object> view, String id, Object value, Consumer<byte[]> store) {
    puts.increment();
    Runnable evict = () -> remove(id);
    byte[] bytes;
    try {
      bytes = encode(view, value);
    } catch (GuardException e) {
      Transactions.evictAfterCommit(evict);
      throw e;
    }
    boolean isDeferred = Transactions.current() != null;
    Runnable write =
        () -> {
          if (hasTags || isDeferred && !isStill(view, value, bytes)) {
            evict.run();
          } else {
            store.accept(bytes);
          }
        };
    Transactions.write(write, evict, false);
  }

  protected GuardedCache<byte[]> raw() {
    return cache.withCodec(Codec.BYTES);
  }

  private boolean isStill(GuardedCache<Object> view, Object value, byte[] bytes) {
    try {
      return Arrays.equals(bytes, encode(view, value));
    } catch (GuardException e) {
      return false;
    }
  }

  private byte[] encode(GuardedCache<Object> view, Object value) {
    try {
      return value == null ? null : RoundTrip.encode(view.codec(), value);
    } catch (Exception e) {
      throw new GuardException("cannot put into the cache " + name + ": " + e.getMessage(), e);
    }
  }

  /** Null if there is none to be had. */
  protected String checkpoint() {
    try {
      return cache.checkpoint();
    } catch (GuardException e) {
      Level level = e instanceof UnavailableException ? Level.DEBUG : Level.WARNING;
      Errors.LOG.log(level, "a put will only evict: " + e.getMessage());
      return null;
    }
  }

  private boolean isOld(Transaction snapshot) {
    return snapshot != null && snapshot.age().compareTo(settle()) >= 0;
  }

  public Duration settle() {
    return cache.options().settleWindow().orElseThrow();
  }

  @Override
  public void evict(Object key) {
    String id = idOf(key);
    evictions.increment();
    Transactions.evictAfterCommit(() -> remove(id));
  }

  /** Spring calls this for {@code beforeInvocation}, which must not be put off. */
  @Override
  public boolean evictIfPresent(Object key) {
    String id = idOf(key);
    evictions.increment();
    Transactions.evictNowAndAfterCommit(() -> remove(id));
    return false;
  }

  @Override
  public void clear() {
    Transactions.evictAfterCommit(this::removeAll);
  }

  @Override
  public boolean invalidate() {
    Transactions.evictNowAndAfterCommit(this::removeAll);
    return false;
  }

  /** The application's own put, which may follow its own miss, and so be read from a snapshot. */
  protected void store(String id, byte[] value, Transaction snapshot) {
    if (isOld(snapshot)) {
      remove(id);
    } else {
      raw().put(id, value);
    }
  }

  protected void remove(String id) {
    write(() -> cache.invalidate(id));
  }

  protected void removeAll() {
    write(cache::clear);
  }

  protected void write(Runnable write) {
    write.run();
  }
}
