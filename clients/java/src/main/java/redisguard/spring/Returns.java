package redisguard.spring;

import static redisguard.spring.AsyncCalls.await;

import java.lang.reflect.Method;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.Future;
import java.util.function.Function;
import java.util.function.Supplier;
import org.springframework.core.KotlinDetector;
import org.springframework.core.ReactiveAdapterRegistry;
import org.springframework.core.ResolvableType;
import org.springframework.util.ClassUtils;
import org.springframework.util.ObjectUtils;
import reactor.core.publisher.Flux;
import reactor.core.publisher.Mono;
import reactor.util.context.ContextView;
import redisguard.Codec;

/** What a method wraps its row in. Reactor is always there, since Lettuce brings it. */
public enum Returns {
  PLAIN,
  OPTIONAL,
  FUTURE,
  MONO,
  FLUX;

  /** Refuses a method whose end we could not see. Spring makes a Mono of a suspending function. */
  public static Returns of(Method method) {
    Class<?> type = declared(method, method.getDeclaringClass()).toClass();
    Returns known =
        Map.of(
                Optional.class, OPTIONAL,
                CompletableFuture.class, FUTURE,
                CompletionStage.class, FUTURE,
                Mono.class, MONO,
                Flux.class, FLUX)
            .getOrDefault(type, PLAIN);
    if (known == PLAIN
        && (Future.class.isAssignableFrom(type)
            || ReactiveAdapterRegistry.getSharedInstance().getAdapter(type) != null)) {
      throw new IllegalStateException(
          "redis-guard cannot guard "
              + ClassUtils.getQualifiedMethodName(method)
              + ", which returns a "
              + type.getName()
              + ". Return a CompletableFuture, a Mono or a Flux");
    }
    return KotlinDetector.isSuspendingFunction(method) ? MONO : known;
  }

  private static ResolvableType declared(Method method, Class<?> target) {
    return ResolvableType.forMethodReturnType(method, target);
  }

  /** The type that is cached. */
  ResolvableType rowType(Method method, Class<?> target) {
    ResolvableType type = declared(method, target);
    if (this == PLAIN || KotlinDetector.isSuspendingFunction(method)) {
      return type;
    }
    return this == FLUX
        ? ResolvableType.forClassWithGenerics(List.class, type.getGeneric())
        : type.getGeneric();
  }

  /** Wraps a read, which is given the method as a call for its row. */
  Object read(Callable<Object> method, Codec.Conversion<Callable<?>, Object> read, AsyncCalls async)
      throws Exception {
    if (this == PLAIN) {
      return read.apply(method);
    } else if (this == OPTIONAL) {
      return Optional.ofNullable(read.apply(() -> ObjectUtils.unwrapOptional(method.call())));
    } else if (Transactions.current() != null) {
      // The method must stay on the thread of its transaction.
      return method.call();
    } else if (this == FUTURE) {
      return async.start(() -> read.apply(() -> await((CompletionStage<?>) method.call())));
    }
    return fromRow(
        Mono.deferContextual(
            context -> {
              Callable<?> load = () -> await(toRow(method.call()).contextWrite(context).toFuture());
              // We cannot tell when a reactive transaction began, or whether it will commit.
              boolean bypasses = Transactions.isReactive(context);
              return Mono.fromFuture(async.start(bypasses ? load : () -> read.apply(load)));
            }));
  }

  /** Calls the method, with the writes around its work. Each subscription has its own. */
  public Object write(Callable<Object> method, Supplier<Writes> plan, AsyncCalls async)
      throws Exception {
    if (this == MONO || this == FLUX) {
      Mono<?> row = toRow(method.call());
      return fromRow(Mono.deferContextual(context -> write(row, plan.get(), context, async)));
    }
    Writes writes = plan.get();
    writes.before();
    Object returned = method.call();
    if (this == FUTURE && returned instanceof CompletionStage<?> stage) {
      // A caller who cancels its future must not cancel the writes.
      return stage.toCompletableFuture().thenApply(row -> done(writes, row)).copy();
    }
    done(writes, ObjectUtils.unwrapOptional(returned));
    return returned;
  }

  private static Mono<?> write(Mono<?> row, Writes writes, ContextView context, AsyncCalls async) {
    Function<Object, Mono<Void>> end =
        found ->
            Transactions.isReactive(context)
                ? ReactiveTransactions.afterCommit(
                    () -> async.run(() -> writes.inDoubt(found)), context)
                : async.run(() -> writes.after(found));
    return async
        .run(writes::before)
        // The database may have committed by the time that a subscriber gives up.
        .then(row.singleOptional().doOnCancel(() -> async.start(() -> cancelled(writes))))
        .flatMap(found -> end.apply(found.orElse(null)).then(Mono.justOrEmpty(found)));
  }

  private static Object done(Writes writes, Object row) {
    writes.after(row);
    return row;
  }

  private static Object cancelled(Writes writes) {
    writes.inDoubt(null);
    return null;
  }

  private Mono<?> toRow(Object returned) {
    return this == FLUX ? ((Flux<?>) returned).collectList() : (Mono<?>) returned;
  }

  private Object fromRow(Mono<?> row) {
    return this == FLUX ? row.flatMapIterable(rows -> (List<?>) rows) : row;
  }
}
