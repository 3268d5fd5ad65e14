package redisguard.spring;

import org.springframework.beans.factory.ListableBeanFactory;
import org.springframework.cache.interceptor.CacheAspectSupport;

/** What a guard's cache manager changes in the application, once its beans exist. */
public final class SpringHooks {
  private SpringHooks() {}

  /** Listens to its transaction managers, and keeps its error handler from hiding a refusal. */
  public static void install(ListableBeanFactory beans) {
    if (Transactions.HAS_LISTENERS) {
      TransactionListener.listenTo(beans);
    }
    for (CacheAspectSupport aspect : beans.getBeansOfType(CacheAspectSupport.class).values()) {
      if (!(aspect.getErrorHandler() instanceof KeepRefusals)) {
        aspect.setErrorHandler(new KeepRefusals(aspect.getErrorHandler()));
      }
    }
  }
}
