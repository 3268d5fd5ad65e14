package redisguard.boot;

import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import org.springframework.core.task.TaskDecorator;
import org.springframework.transaction.reactive.TransactionContext;
import reactor.core.publisher.Flux;
import reactor.core.publisher.Mono;
import redisguard.GuardedCache;
import redisguard.connection.Chores;

/** Reads for methods that must not block. Each takes a thread of a pool until it is answered. */
final class AsyncCalls {
  private static final Executor THREADS =
      Executors.newCachedThreadPool(Chores.daemons("guard-async"));

  private final TaskDecorator decorator;

  AsyncCalls(TaskDecorator decorator) {
    this.decorator = decorator;
  }

  CompletableFuture<Object> future(
      CachedCall call, GuardedCache<Object> reader, Callable<?> method) {
    return start(() -> call.read(reader, () -> await((CompletableFuture<?>) method.call())));
  }

  Mono<Object> mono(CachedCall call, GuardedCache<Object> reader, Callable<Mono<?>> method) {
    return Mono.deferContextual(
        context -> {
          // We cannot tell when a reactive transaction began, or whether it will commit.
          GuardedCache<Object> through = context.hasKey(TransactionContext.class) ? null : reader;
          Callable<Object> load = () -> await(method.call().contextWrite(context).toFuture());
          return Mono.fromFuture(start(() -> call.read(through, load)));
        });
  }

  Flux<Object> flux(CachedCall call, GuardedCache<Object> reader, Callable<?> method) {
    return mono(call, reader, () -> ((Flux<?>) method.call()).collectList())
        .flatMapIterable(rows -> (List<?>) rows);
  }

  private CompletableFuture<Object> start(Callable<Object> read) {
    CompletableFuture<Object> result = new CompletableFuture<>();
    Runnable task =
        () -> {
          try {
            result.complete(read.call());
          } catch (Exception | Error e) {
            result.completeExceptionally(e);
          }
        };
    THREADS.execute(decorator.decorate(task));
    return result;
  }

  private static Object await(CompletableFuture<?> future) throws Exception {
    try {
      return future == null ? null : future.get();
    } catch (ExecutionException e) {
      throw e.getCause() instanceof Exception cause ? cause : e;
    }
  }
}
