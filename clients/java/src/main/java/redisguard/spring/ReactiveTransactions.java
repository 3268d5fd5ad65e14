package redisguard.spring;

import java.util.function.Supplier;
import org.springframework.transaction.reactive.TransactionContext;
import org.springframework.transaction.reactive.TransactionSynchronization;
import org.springframework.transaction.reactive.TransactionSynchronizationManager;
import reactor.core.publisher.Mono;
import reactor.util.context.ContextView;

/** A transaction in a Reactor context. It needs spring-tx. */
final class ReactiveTransactions {
  private ReactiveTransactions() {}

  static boolean isIn(ContextView context) {
    return context.hasKey(TransactionContext.class);
  }

  /** Runs it unless the transaction rolls back, whatever other hooks do. With none, at once. */
  static Mono<Void> afterCommit(Supplier<Mono<Void>> eviction, ContextView context) {
    var manager = new TransactionSynchronizationManager(context.get(TransactionContext.class));
    if (!manager.isSynchronizationActive()) {
      return eviction.get();
    }
    manager.registerSynchronization(
        new TransactionSynchronization() {
          @Override
          public Mono<Void> afterCompletion(int status) {
            return status == STATUS_ROLLED_BACK ? Mono.empty() : eviction.get();
          }
        });
    return Mono.empty();
  }
}
