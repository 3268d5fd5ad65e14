package redisguard.spring;

import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;

/** The only class that needs spring-tx, loaded only where that is present. */
final class Transactions {
  private Transactions() {}

  /** False if this thread is in no transaction. */
  static boolean deferUntilCommit(Runnable write) {
    if (!TransactionSynchronizationManager.isSynchronizationActive()) {
      return false;
    }
    TransactionSynchronizationManager.registerSynchronization(
        new TransactionSynchronization() {
          @Override
          public void afterCommit() {
            write.run();
          }
        });
    return true;
  }
}
