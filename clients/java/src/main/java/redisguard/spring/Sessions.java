package redisguard.spring;

import jakarta.persistence.EntityManager;
import jakarta.persistence.EntityManagerFactory;
import java.util.ArrayList;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.hibernate.bytecode.enhance.spi.LazyPropertyInitializer;
import org.hibernate.engine.spi.EntityEntry;
import org.hibernate.engine.spi.SessionFactoryImplementor;
import org.hibernate.engine.spi.SessionImplementor;
import org.hibernate.engine.spi.Status;
import org.hibernate.event.spi.EventType;
import org.hibernate.event.spi.PostLoadEvent;
import org.hibernate.event.spi.PostLoadEventListener;
import org.hibernate.type.Type;

/** Finds the entities of a Hibernate session that differ from their rows. This needs Hibernate. */
final class Sessions {
  private static final String STATES = "redis-guard.loaded-states";

  /** So that a session that streams a table keeps little. Further entities count as changed. */
  private static final int MOST_STATES = 10_000;

  private Sessions() {}

  static void listenTo(EntityManagerFactory factory) {
    if (factory instanceof SessionFactoryImplementor sessions) {
      PostLoadEventListener listener = Sessions::keepState;
      var listeners = sessions.getEventEngine().getListenerRegistry();
      listeners.getEventListenerGroup(EventType.POST_LOAD).appendListener(listener);
    }
  }

  /** Hibernate keeps no loaded state of a read-only entity, though code can change one. */
  private static void keepState(PostLoadEvent event) {
    SessionImplementor session = event.getSession();
    EntityEntry entry = session.getPersistenceContextInternal().getEntry(event.getEntity());
    if (entry == null || entry.getLoadedState() != null) {
      return;
    }
    if (!session.getProperties().containsKey(STATES)) {
      session.setProperty(STATES, new IdentityHashMap<>());
    }
    Map<Object, Object[]> states = states(session);
    if (states.size() < MOST_STATES) {
      Object[] state = event.getPersister().getValues(event.getEntity());
      Type[] types = event.getPersister().getPropertyTypes();
      for (int at = 0; at < state.length; at++) {
        if (state[at] != LazyPropertyInitializer.UNFETCHED_PROPERTY) {
          state[at] = types[at].deepCopy(state[at], session.getFactory());
        }
      }
      states.put(event.getEntity(), state);
    }
  }

  @SuppressWarnings("unchecked")
  private static Map<Object, Object[]> states(SessionImplementor session) {
    return (Map<Object, Object[]>) session.getProperties().getOrDefault(STATES, Map.of());
  }

  static boolean isEmpty(EntityManager manager) {
    return manager.getDelegate() instanceof SessionImplementor session
        && session.getPersistenceContextInternal().getNumberOfManagedEntities() == 0;
  }

  /** Their names. Hibernate's own isDirty can cascade, and so write. */
  static Stream<String> unsaved(EntityManager manager) {
    List<String> names = new ArrayList<>();
    if (manager.getDelegate() instanceof SessionImplementor session) {
      var context = session.getPersistenceContextInternal();
      for (var each : context.reentrantSafeEntityEntries()) {
        if (isChanged(each.getKey(), each.getValue(), session)) {
          names.add(each.getValue().getEntityName());
        }
      }
      context.forEachCollectionEntry(
          (collection, entry) -> {
            if (collection.isDirty()) {
              names.add(collection.getRole());
            }
          },
          false);
    }
    return names.stream();
  }

  private static boolean isChanged(Object entity, EntityEntry entry, SessionImplementor session) {
    var persister = entry.getPersister();
    Object[] loaded =
        entry.getLoadedState() == null ? states(session).get(entity) : entry.getLoadedState();
    return loaded == null
        || !entry.isExistsInDatabase()
        || entry.getStatus() == Status.DELETED
        || persister.findDirty(persister.getValues(entity), loaded, entity, session) != null;
  }
}
