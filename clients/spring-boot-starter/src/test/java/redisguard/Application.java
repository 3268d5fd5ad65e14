package redisguard;

import io.micrometer.core.instrument.MeterRegistry;
import java.util.List;
import java.util.UUID;
import org.junit.jupiter.api.Tag;
import org.springframework.boot.Banner;
import org.springframework.boot.WebApplicationType;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.cache.annotation.EnableCaching;
import org.springframework.context.ApplicationContext;
import org.springframework.context.ConfigurableApplicationContext;

/** A fixture that starts Boot applications. All those of one test share Redis and a database. */
@Tag("boot")
abstract class Application extends OneServer {
  static {
    // Applications that start side by side would each reset the JVM's one logging context.
    System.setProperty("org.springframework.boot.logging.LoggingSystem", "none");
  }

  /** Auto-configurations that few tests need, by their names in Boot 3 and in Boot 4. */
  static final String UNUSED =
      "spring.autoconfigure.exclude="
          + "org.springframework.boot.autoconfigure.r2dbc.R2dbcAutoConfiguration,"
          + "org.springframework.boot.data.redis.autoconfigure.DataRedisAutoConfiguration";

  private static final String JPA =
      ",org.springframework.boot.autoconfigure.orm.jpa.HibernateJpaAutoConfiguration"
          + ",org.springframework.boot.hibernate.autoconfigure.HibernateJpaAutoConfiguration";

  private final String database = "jdbc:h2:mem:" + UUID.randomUUID();

  @EnableAutoConfiguration
  @EnableCaching
  static class Base {}

  ConfigurableApplicationContext start(List<Class<?>> beans, String... properties) {
    return start(Base.class, beans, properties);
  }

  ConfigurableApplicationContext start(Class<?> main, List<Class<?>> beans, String... properties) {
    return closing(
        new SpringApplicationBuilder(main)
            .sources(beans.toArray(Class<?>[]::new))
            .web(WebApplicationType.NONE)
            .bannerMode(Banner.Mode.OFF)
            .registerShutdownHook(false)
            .properties(
                UNUSED + JPA,
                "spring.data.jpa.repositories.enabled=false",
                "spring.threads.virtual.enabled=true",
                "spring.datasource.url=" + database,
                "spring.data.redis.host=127.0.0.1",
                "spring.data.redis.port=" + redis.port,
                "spring.data.redis.timeout=50s",
                "redis-guard.defaults.max-wait=50s")
            .properties(properties)
            .run());
  }

  static <T> T unused() {
    throw new AssertionError("it was not cached");
  }

  static double count(ApplicationContext app, String meter, String... tags) {
    return app.getBean(MeterRegistry.class).get(meter).tags(tags).functionCounter().count();
  }
}
