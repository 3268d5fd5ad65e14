package redisguard;

import java.util.Collection;
import java.util.List;

/** Asks a database replica which rows exist, so that a flood of bogus ids spares the primary. */
@FunctionalInterface
public interface Probe {
  Collection<String> existing(List<String> ids) throws Exception;
}
