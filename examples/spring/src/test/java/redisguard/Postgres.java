package redisguard;

import static redisguard.Threads.eventually;

import java.io.IOException;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.Map;
import java.util.UUID;
import java.util.function.Supplier;
import org.springframework.jdbc.core.simple.JdbcClient;
import org.springframework.jdbc.datasource.SingleConnectionDataSource;
import tools.jackson.databind.JsonNode;

/** A PostgreSQL server, and what it says is true. */
final class Postgres {
  static final String PASSWORD = UUID.randomUUID().toString();
  private static final String SCRIPT = "../../scripts/throwaway-postgres.sh";

  private final int port = Server.freePort();
  private final JdbcClient jdbc =
      JdbcClient.create(new SingleConnectionDataSource(url(), "shop", PASSWORD, true));

  private Postgres(Path log, String primaryPort) throws IOException {
    new Child(log, Map.of("PGPASSWORD", PASSWORD), SCRIPT, "" + port, primaryPort)
        .awaitOutput("ready to accept");
  }

  static Postgres primary(Path logs) throws IOException {
    Postgres primary = new Postgres(logs.resolve("primary.log"), "");
    primary.jdbc.sql("CREATE EXTENSION pg_stat_statements").update();
    return primary;
  }

  Postgres replica(Path logs) throws IOException {
    return new Postgres(logs.resolve("replica.log"), "" + port);
  }

  String address() {
    return "127.0.0.1:" + port;
  }

  private String url() {
    return "jdbc:postgresql://" + address() + "/postgres";
  }

  long number(String sql, Object... parameters) {
    return jdbc.sql(sql).params(parameters).query(Long.class).single();
  }

  /** The rows of a SELECT, as the shop should serve them. */
  JsonNode rows(String select, Object... parameters) {
    String sql = "SELECT coalesce(json_agg(found), '[]') FROM (" + select + ") found";
    return Instance.parse(jdbc.sql(sql).params(parameters).query(String.class).single());
  }

  void resetCounts() {
    jdbc.sql("SELECT pg_stat_statements_reset()").query().listOfRows();
  }

  /** Statements that read the table since the counts were reset. */
  long queries(String table) {
    return total("calls", table);
  }

  long rowsRead(String table) {
    return total("rows", table);
  }

  private long total(String column, String table) {
    return number(
        "SELECT coalesce(sum(" + column + "), 0) FROM pg_stat_statements WHERE query ILIKE ?",
        "select %from " + table + " %");
  }

  /** Holds up every statement on the table, and runs a step once one of them is waiting. */
  <T> T holdingUp(String table, Supplier<T> start, Runnable meanwhile) throws SQLException {
    try (Connection connection = DriverManager.getConnection(url(), "shop", PASSWORD);
        Statement statement = connection.createStatement()) {
      statement.execute("BEGIN; LOCK TABLE " + table);
      final T started = start.get();
      eventually(
          "a statement waits for " + table,
          () -> number("SELECT count(*) FROM pg_locks WHERE NOT granted") > 0);
      meanwhile.run();
      statement.execute("ROLLBACK");
      return started;
    }
  }
}
