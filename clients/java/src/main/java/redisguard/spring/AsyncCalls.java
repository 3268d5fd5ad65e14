package redisguard.spring;

import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.core.task.TaskDecorator;
import reactor.core.publisher.Mono;
import reactor.core.scheduler.Schedulers;
import redisguard.connection.Chores;

/** Work for methods that must not block. Each call takes a thread of a pool until it is done. */
public final class AsyncCalls {
  private static final Executor THREADS =
      Executors.newCachedThreadPool(Chores.daemons("guard-async"));

  private final TaskDecorator decorator;

  public AsyncCalls(BeanFactory beans) {
    decorator = beans.getBeanProvider(TaskDecorator.class).getIfUnique(() -> task -> task);
  }

  CompletableFuture<Object> start(Callable<?> work) {
    CompletableFuture<Object> result = new CompletableFuture<>();
    Runnable task =
        () -> {
          try {
            result.complete(work.call());
          } catch (Exception | Error e) {
            result.completeExceptionally(e);
          }
        };
    THREADS.execute(decorator.decorate(task));
    return result;
  }

  /** On the subscribing thread if that may block, since it may have a transaction. */
  Mono<Void> run(Runnable work) {
    return Mono.defer(
        () ->
            Schedulers.isInNonBlockingThread()
                ? Mono.fromFuture(start(Executors.callable(work))).then()
                : Mono.fromRunnable(work));
  }

  static Object await(CompletionStage<?> stage) throws Exception {
    try {
      return stage == null ? null : stage.toCompletableFuture().get();
    } catch (ExecutionException e) {
      throw e.getCause() instanceof Exception cause ? cause : e;
    }
  }
}
