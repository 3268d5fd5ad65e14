package redisguard;

import java.util.List;
import java.util.UUID;
import org.junit.jupiter.api.Tag;
import org.springframework.boot.Banner;
import org.springframework.boot.WebApplicationType;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.cache.annotation.EnableCaching;
import org.springframework.context.ConfigurableApplicationContext;

/** A fixture that starts Boot applications. All those of one test share Redis and a database. */
@Tag("boot")
abstract class Application extends OneServer {
  static {
    // Applications that start side by side would each reset the JVM's one logging context.
    System.setProperty("org.springframework.boot.logging.LoggingSystem", "none");
  }

  private final String database = "jdbc:h2:mem:" + UUID.randomUUID();

  @EnableAutoConfiguration
  @EnableCaching
  static class Base {}

  ConfigurableApplicationContext start(List<Class<?>> beans, String... properties) {
    return closing(
        new SpringApplicationBuilder(Base.class)
            .sources(beans.toArray(Class<?>[]::new))
            .web(WebApplicationType.NONE)
            .bannerMode(Banner.Mode.OFF)
            .registerShutdownHook(false)
            .properties(
                "spring.datasource.url=" + database,
                "spring.data.redis.host=127.0.0.1",
                "spring.data.redis.port=" + redis.port,
                "spring.data.redis.timeout=50s",
                "redis-guard.defaults.max-wait=50s")
            .properties(properties)
            .run());
  }
}
