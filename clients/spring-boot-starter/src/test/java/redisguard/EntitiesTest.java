package redisguard;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static redisguard.Threads.eventually;
import static redisguard.Threads.inThread;
import static redisguard.Threads.join;

import jakarta.persistence.CascadeType;
import jakarta.persistence.Entity;
import jakarta.persistence.EntityManager;
import jakarta.persistence.EntityManagerFactory;
import jakarta.persistence.FetchType;
import jakarta.persistence.Id;
import jakarta.persistence.ManyToOne;
import jakarta.persistence.OneToMany;
import jakarta.persistence.OrderBy;
import jakarta.persistence.Version;
import java.util.List;
import java.util.Set;
import java.util.function.Function;
import java.util.function.Supplier;
import org.hibernate.Hibernate;
import org.junit.jupiter.api.Test;
import org.springframework.cache.annotation.CacheEvict;
import org.springframework.cache.annotation.CachePut;
import org.springframework.cache.annotation.Cacheable;
import org.springframework.context.ApplicationContext;
import org.springframework.data.domain.Page;
import org.springframework.data.domain.PageRequest;
import org.springframework.data.domain.Pageable;
import org.springframework.data.domain.Slice;
import org.springframework.data.domain.Sort;
import org.springframework.data.jpa.repository.EntityGraph;
import org.springframework.data.jpa.repository.JpaRepository;
import org.springframework.data.jpa.repository.config.EnableJpaRepositories;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.orm.jpa.EntityManagerHolder;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.support.TransactionSynchronizationManager;
import org.springframework.transaction.support.TransactionTemplate;
import org.springframework.util.ObjectUtils;

/** JPA entities, and requests that keep their persistence context, as open-in-view has them do. */
class EntitiesTest extends Application {
  private ApplicationContext app;
  private Owners owners;
  private JdbcTemplate sql;

  @Entity(name = "Owner")
  static class Owner {
    @Id public Long id;
    @Version int version;
    String name;

    @OneToMany(mappedBy = "owner", cascade = CascadeType.ALL, orphanRemoval = true)
    @OrderBy("name DESC")
    Set<Pet> pets;

    public String getName() {
      return name;
    }
  }

  /** It hashes by identity. */
  @Entity(name = "Pet")
  static class Pet {
    @Id Long id;
    String name;

    @ManyToOne(fetch = FetchType.LAZY)
    Owner owner;
  }

  interface Rows extends JpaRepository<Owner, Long> {
    @Cacheable("full")
    @EntityGraph(attributePaths = "pets")
    Owner findFullById(long id);

    @Cacheable("pages")
    @EntityGraph(attributePaths = "pets")
    Page<Owner> findAllBy(Pageable page);

    @Cacheable("slices")
    @EntityGraph(attributePaths = "pets")
    Slice<Owner> findByName(String name, Pageable page);
  }

  @EnableJpaRepositories(considerNestedRepositories = true)
  static class Owners {
    private final EntityManager entities;

    Owners(EntityManager entities) {
      this.entities = entities;
    }

    @Cacheable("owner")
    public Owner find(long id) {
      return entities.find(Owner.class, id);
    }

    @Cacheable("name")
    public String name(long id) {
      return find(id).getName();
    }

    @CacheEvict("name")
    public void evictName(long id) {}

    @CachePut("name")
    public String refreshName(long id) {
      return find(id).getName();
    }

    @CachePut("name")
    public String forgetToSave(long id) {
      return find(id).name = "unsaved";
    }

    @Cacheable("pet")
    public Pet pet(long id) {
      Pet pet = entities.find(Pet.class, id);
      ((Owner) Hibernate.unproxy(pet.owner)).pets.size();
      return pet;
    }

    @CachePut(cacheNames = "full", key = "#result.id")
    public Owner rename(Owner owner, String name) {
      owner.name = name;
      return entities.merge(owner);
    }
  }

  private void begin(String... properties) {
    String[] all = ObjectUtils.addObjectToArray(properties, UNUSED);
    app = start(List.of(Owners.class), all);
    owners = app.getBean(Owners.class);
    sql = app.getBean(JdbcTemplate.class);
    sql.execute("INSERT INTO owner (id, version, name) VALUES (1, 0, 'old'), (2, 0, 'old')");
    sql.execute(
        "INSERT INTO pet (id, name, owner_id) SELECT x, 'p' || x, 1 FROM system_range(1, 9)");
  }

  private <T> T inRequest(Function<EntityManager, T> request) {
    EntityManagerFactory factory = app.getBean(EntityManagerFactory.class);
    try (EntityManager entities = factory.createEntityManager()) {
      TransactionSynchronizationManager.bindResource(factory, new EntityManagerHolder(entities));
      return request.apply(entities);
    } finally {
      TransactionSynchronizationManager.unbindResource(factory);
    }
  }

  private static String describe(Owner owner) {
    assertTrue(owner.pets.stream().allMatch(pet -> Hibernate.unproxy(pet.owner) == owner));
    return owner.name + owner.pets.getClass() + owner.pets.stream().map(pet -> pet.name).toList();
  }

  @Test
  void loadedRelationsPagesAndSlicesAreCached() {
    begin();
    Rows rows = app.getBean(Rows.class);
    Pageable first = PageRequest.of(0, 1, Sort.by("id"));
    Supplier<List<Object>> read =
        () ->
            List.of(
                describe(rows.findFullById(1)),
                describe((Owner) Hibernate.unproxy(inRequest(any -> owners.pet(3)).owner)),
                rows.findAllBy(first).map(EntitiesTest::describe),
                rows.findAllBy(Pageable.unpaged()).map(EntitiesTest::describe),
                rows.findByName("old", first).map(EntitiesTest::describe));
    List<Object> misses = read.get();
    sql.execute("UPDATE owner SET name = 'new'");
    assertEquals(misses, read.get());
    assertTrue(misses.get(0).toString().endsWith("[p9, p8, p7, p6, p5, p4, p3, p2, p1]"));
  }

  @Test
  void hitCanBeSavedAndItsPutHasNoOldVersion() {
    begin();
    Rows rows = app.getBean(Rows.class);
    var transactions = new TransactionTemplate(app.getBean(PlatformTransactionManager.class));
    for (String name : List.of("a", "b", "c")) {
      rows.findFullById(1);
      Owner hit = rows.findFullById(1);
      hit.pets.remove(hit.pets.iterator().next());
      transactions.execute(status -> owners.rename(hit, name));
      assertEquals(name, rows.findFullById(1).name);
    }
    assertEquals(6, sql.queryForObject("SELECT count(*) FROM pet", Integer.class));
  }

  @Test
  void lazyRelationIsNotLoadedAndNeverFailsLater() {
    begin();
    for (int request = 1; request <= 2; request++) {
      int pets =
          inRequest(
              entities -> {
                Owner owner = owners.find(1);
                assertFalse(Hibernate.isInitialized(owner.pets));
                return owner.pets.size();
              });
      assertEquals(9, pets);
      assertEquals(request, count(app, "redis.guard.declined", "cache", "owner"));
    }
  }

  @Test
  void entityThatItsRequestLoadedEarlierDoesNotOutliveAnEviction() {
    begin("redis-guard.defaults.settle=300ms");
    for (long wait : List.of(0L, 600L)) {
      inRequest(
          entities -> {
            String old = entities.find(Owner.class, 1L).name;
            join(
                inThread(
                    () -> {
                      sql.update("UPDATE owner SET name = ?", "new" + wait);
                      owners.evictName(1);
                      Thread.sleep(wait);
                      return null;
                    }));
            assertEquals(old, owners.name(1));
            return null;
          });
      eventually("the old name is gone", () -> owners.name(1).equals("new" + wait));
    }
  }

  @Test
  void readOnlyTransactionFillsTheCacheUnlessItHasChangedAnEntity() {
    begin("redis-guard.defaults.settle=5m");
    var readOnly = new TransactionTemplate(app.getBean(PlatformTransactionManager.class));
    readOnly.setReadOnly(true);
    readOnly.executeWithoutResult(
        status -> {
          Owner owner = app.getBean(Rows.class).findById(1L).orElseThrow();
          owners.name(2);
          owner.name = "masked";
          assertEquals("masked", owners.name(1));
        });
    assertEquals("string", redis.call("TYPE guard:name:2"));
    assertEquals("old", owners.name(1));
  }

  @Test
  void putOfAnEntityThatIsOldOrUnsavedOnlyEvicts() {
    begin();
    inRequest(
        entities -> {
          entities.find(Owner.class, 1L);
          sql.update("UPDATE owner SET name = 'new'");
          assertEquals("old", owners.refreshName(1));
          return null;
        });
    assertEquals("new", owners.name(1));
    inRequest(entities -> owners.forgetToSave(1));
    assertEquals("new", owners.name(1));
  }

  @Test
  void requestFillsTheCacheUnlessItHasChangedAnEntity() {
    begin("redis-guard.defaults.settle=5m");
    inRequest(
        entities -> {
          Owner owner = entities.find(Owner.class, 1L);
          owners.name(2);
          owner.name = "typed into a form";
          return owners.name(1);
        });
    assertEquals("string", redis.call("TYPE guard:name:2"));
    assertEquals("old", owners.name(1));
  }
}
