package redisguard.boot;

import static java.util.stream.Collectors.joining;
import static java.util.stream.Collectors.toMap;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.springframework.beans.BeanWrapperImpl;
import org.springframework.beans.factory.ListableBeanFactory;
import org.springframework.boot.autoconfigure.service.connection.ConnectionDetails;
import org.springframework.boot.context.properties.bind.Binder;
import org.springframework.boot.context.properties.source.MapConfigurationPropertySource;
import org.springframework.core.env.Environment;
import org.springframework.util.ClassUtils;

/** Testcontainers and Docker Compose give Boot the address in a bean, in place of properties. */
final class ServiceConnections {
  private ServiceConnections() {}

  static RedisAddress address(Environment environment, ListableBeanFactory beans) {
    return beans
        .getBeanProvider(ConnectionDetails.class)
        .stream()
        .filter(ServiceConnections::isForRedis)
        .findFirst()
        .map(details -> new Binder(new MapConfigurationPropertySource(read(details, environment))))
        .orElseGet(() -> Binder.get(environment))
        .bindOrCreate("spring.data.redis", RedisAddress.class);
  }

  /** By name, which differs by release. Boot's bean for the properties adds nothing to them. */
  private static boolean isForRedis(ConnectionDetails details) {
    return !details.getClass().getSimpleName().matches("Properties(Data)?RedisConnectionDetails")
        && ClassUtils.getAllInterfacesAsSet(details).stream()
            .anyMatch(type -> type.getSimpleName().matches("(Data)?RedisConnectionDetails"));
  }

  private static Map<String, Object> read(Object details, Environment environment) {
    Map<String, Object> settings = new HashMap<>();
    Stream.of("timeout", "client-name", "ssl.enabled", "ssl.bundle")
        .forEach(name -> settings.put(name, environment.getProperty("spring.data.redis." + name)));
    copy(details, "", settings, "username", "password");
    Object sentinel = get(details, "sentinel");
    Object cluster = get(details, "cluster");
    if (sentinel != null) {
      copy(sentinel, "", settings, "database");
      copy(sentinel, "sentinel.", settings, "master", "username", "password");
      settings.put("sentinel.nodes", nodes(sentinel));
    } else if (cluster != null) {
      settings.put("cluster.nodes", nodes(cluster));
    } else {
      copy(get(details, "standalone"), "", settings, "host", "port", "database");
    }
    return settings.entrySet().stream()
        .filter(setting -> setting.getValue() != null)
        .collect(toMap(setting -> "spring.data.redis." + setting.getKey(), Map.Entry::getValue));
  }

  private static void copy(Object from, String prefix, Map<String, Object> to, String... names) {
    Stream.of(names).forEach(name -> to.put(prefix + name, get(from, name)));
  }

  private static String nodes(Object group) {
    return ((List<?>) get(group, "nodes"))
        .stream().map(node -> get(node, "host") + ":" + get(node, "port")).collect(joining(","));
  }

  private static Object get(Object bean, String property) {
    return new BeanWrapperImpl(bean).getPropertyValue(property);
  }
}
