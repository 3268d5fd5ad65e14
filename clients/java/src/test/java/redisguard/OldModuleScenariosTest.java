package redisguard;

import java.io.IOException;
import java.util.stream.Stream;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.TestFactory;
import org.junit.jupiter.api.condition.EnabledIfEnvironmentVariable;

@EnabledIfEnvironmentVariable(named = "GUARD_OLD_MODULE", matches = ".+")
class OldModuleScenariosTest extends Scenarios {
  @TestFactory
  Stream<DynamicTest> oneNode() throws IOException {
    return on("single", System.getenv("GUARD_OLD_MODULE"));
  }

  @TestFactory
  Stream<DynamicTest> cluster() throws IOException {
    return on("cluster", System.getenv("GUARD_OLD_MODULE"));
  }
}
