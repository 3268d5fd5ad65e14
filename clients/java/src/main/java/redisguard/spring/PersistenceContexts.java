package redisguard.spring;

import static java.time.Duration.ofNanos;

import jakarta.persistence.EntityManager;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import org.springframework.beans.DirectFieldAccessor;
import org.springframework.beans.factory.ListableBeanFactory;
import org.springframework.orm.jpa.AbstractEntityManagerFactoryBean;
import org.springframework.orm.jpa.EntityManagerHolder;
import org.springframework.transaction.support.TransactionSynchronizationManager;

/**
 * JPA gives a method the entities that its thread's persistence context already holds, however old.
 * With open-in-view that context outlives its transactions. This needs spring-orm.
 */
final class PersistenceContexts {
  private static final String OPENED_AT = "redis-guard.opened-at";
  private static final boolean HAS_HIBERNATE = Transactions.has("org.hibernate.Session");

  private PersistenceContexts() {}

  /** Has each new context note when it was opened. */
  @SuppressWarnings("unchecked")
  static void listenTo(ListableBeanFactory beans) {
    for (var factory : beans.getBeansOfType(AbstractEntityManagerFactoryBean.class).values()) {
      Consumer<EntityManager> note = manager -> manager.setProperty(OPENED_AT, System.nanoTime());
      Object others = new DirectFieldAccessor(factory).getPropertyValue("entityManagerInitializer");
      factory.setEntityManagerInitializer(
          others == null ? note : note.andThen((Consumer<EntityManager>) others));
      if (HAS_HIBERNATE) {
        Sessions.listenTo(factory.getNativeEntityManagerFactory());
      }
    }
  }

  /** Of the oldest context on this thread that holds entities. Null if none does. */
  static Duration age() {
    Duration oldest = null;
    for (EntityManager manager : bound()) {
      if (!HAS_HIBERNATE || !Sessions.isEmpty(manager)) {
        Duration age =
            manager.getProperties().get(OPENED_AT) instanceof Long opened
                ? ofNanos(System.nanoTime() - opened)
                : TransactionScope.UNKNOWN_AGE;
        oldest = oldest == null || age.compareTo(oldest) > 0 ? age : oldest;
      }
    }
    return oldest;
  }

  /** Null unless an entity has been changed in memory. */
  static String unsavedEntity() {
    return bound().stream()
        .filter(manager -> HAS_HIBERNATE)
        .flatMap(Sessions::unsaved)
        .findFirst()
        .orElse(null);
  }

  private static List<EntityManager> bound() {
    Map<Object, Object> resources = TransactionSynchronizationManager.getResourceMap();
    return resources.isEmpty()
        ? List.of()
        : resources.values().stream()
            .filter(EntityManagerHolder.class::isInstance)
            .map(holder -> ((EntityManagerHolder) holder).getEntityManager())
            .filter(EntityManager::isOpen)
            .toList();
  }
}
