package redisguard.spring;

import java.util.ArrayList;
import java.util.LinkedHashSet;
import org.springframework.beans.factory.ListableBeanFactory;
import org.springframework.transaction.ConfigurableTransactionManager;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.TransactionExecution;
import org.springframework.transaction.TransactionExecutionListener;

/** Sees transactions begin, so that their age is known. */
enum TransactionListener implements TransactionExecutionListener {
  INSTANCE;

  static void listenTo(ListableBeanFactory beans) {
    for (var manager : beans.getBeansOfType(PlatformTransactionManager.class).values()) {
      if (manager instanceof ConfigurableTransactionManager configurable) {
        var listeners = new LinkedHashSet<>(configurable.getTransactionExecutionListeners());
        listeners.add(INSTANCE);
        configurable.setTransactionExecutionListeners(new ArrayList<>(listeners));
      }
    }
  }

  @Override
  public void afterBegin(TransactionExecution transaction, Throwable failure) {
    if (failure == null && transaction.isNewTransaction()) {
      TransactionScope.begin();
    }
  }
}
