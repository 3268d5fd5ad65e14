package redisguard.boot;

import java.lang.reflect.Method;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import org.springframework.core.ResolvableType;
import reactor.core.publisher.Flux;
import reactor.core.publisher.Mono;

/** What a method wraps its row in. Reactor is always there, since Lettuce brings it. */
enum Returns {
  PLAIN,
  OPTIONAL,
  FUTURE,
  MONO,
  FLUX;

  static Returns of(Method method) {
    return Map.of(
            Optional.class, OPTIONAL,
            CompletableFuture.class, FUTURE,
            Mono.class, MONO,
            Flux.class, FLUX)
        .getOrDefault(method.getReturnType(), PLAIN);
  }

  /** The type that is cached. */
  static ResolvableType rowType(Method method, Class<?> target) {
    ResolvableType type = ResolvableType.forMethodReturnType(method, target);
    return switch (of(method)) {
      case PLAIN -> type;
      case FLUX -> ResolvableType.forClassWithGenerics(List.class, type.getGeneric());
      default -> type.getGeneric();
    };
  }

  /** Calls back with the row of what the method returned, once there is one. */
  Object whenDone(Object returned, Consumer<Object> action) {
    if (this == FUTURE && returned instanceof CompletableFuture<?> future) {
      return future.thenApply(
          row -> {
            action.accept(row);
            return row;
          });
    } else if (this == MONO && returned instanceof Mono<?> mono) {
      return mono.doOnSuccess(action::accept);
    } else if (this == FLUX && returned instanceof Flux<?> flux) {
      return flux.collectList().doOnSuccess(action::accept).flatMapIterable(rows -> rows);
    }
    action.accept(returned instanceof Optional<?> optional ? optional.orElse(null) : returned);
    return returned;
  }
}
