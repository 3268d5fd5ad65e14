// Tells a failing database from the application's own answers, such as "not found" or "forbidden".
// Errors are known by their names and fields, since few applications have all of these libraries.

import { constants } from "node:os";

const MOST_CAUSES = 20;

/** Classes, with their subclasses. */
const FAILURES = new RegExp(
  "Timeout(Error|Exception)$|^(" +
    "PrismaClient(KnownRequest|UnknownRequest|Initialization|RustPanic)Error|DriverAdapterError|" +
    "TypeORMError|Sequelize\\w*Error|DriverException|DrizzleQueryError|" +
    "MongoError|MongooseError|PostgresError|NeonDbError|SqliteError|LibsqlError|MSSQLError" +
    ")$",
);
/** Those among them that say what the database holds, or that it was never asked. */
const ANSWERS = /NotFoundError$|^SequelizeEmptyResultError$|ValidationError$|^CastError$/;
/** Prisma's codes for "not found". */
const ANSWER_CODES = /^P20(01|15|18|25)$/;
/** Beyond the system's: of DNS, TLS, fetch, streams, mysql2, postgres.js, SQLite and Oracle. */
const FAILURE_CODES = new RegExp(
  "^(ENOTFOUND$|EAI_|ETIMEOUT$|ERR_(SOCKET|TLS|SSL|HTTP2)_|CERT_|UND_ERR_|ERR_STREAM_PREMATURE|" +
    "ER_|PROTOCOL_|POOL_|CONNECT(ION)?_|(ERR_)?SQLITE_|ORA-|NJS-)",
);
/** The drivers and pools also make plain errors, which only the place of their making tells. */
const MADE_BY_DRIVER =
  /[\\/]node_modules[\\/](pg|pg-pool|mysql2?|mariadb|postgres|tedious|oracledb|tarn|ioredis)[\\/]/;
/** The usual ones of pg and mysql2, for an application that is bundled. */
const PLAIN_FAILURES = new RegExp(
  "^(Connection terminated|timeout exceeded when|timeout expired$|Query read timeout$|" +
    "Client .* is not queryable$|Pool is closed|Queue limit reached|No connections available|" +
    "Can't add new command when)",
);

type Fields = Record<string, unknown>;

/**
 * The default rule for a back-off: whether this is, or was caused by, an I/O or network error, a
 * time-out, or an error of a database's driver, pool or ORM that does not mean "not found".
 */
export function isDatabaseFailure(error: unknown): boolean {
  const chain = [error];
  for (let at = 0; at < Math.min(chain.length, MOST_CAUSES); at++) {
    const link = chain[at] as Fields | null;
    if (typeof link !== "object" || link === null) continue;
    if (isFailure(link)) return true;
    const causes = [link.cause, link.errors, link.original, link.originalError, link.nativeError];
    chain.push(...causes.flat().filter(Boolean).slice(0, MOST_CAUSES));
  }
  return false;
}

function isFailure(error: Fields): boolean {
  const text = (field: string) => (typeof error[field] === "string" ? error[field] : "");
  const [code, names] = [text("code"), [text("name"), ...classesOf(error)]];
  if (ANSWER_CODES.test(code) || names.some((name) => ANSWERS.test(name))) return false;
  const isSystems = text("syscall") !== "" || Object.hasOwn(constants.errno, code);
  const hasSqlState = text("sqlState") !== "" || (text("severity") !== "" && /^\w{5}$/.test(code));
  return (
    isSystems ||
    hasSqlState ||
    FAILURE_CODES.test(code) ||
    names.some((name) => FAILURES.test(name)) ||
    PLAIN_FAILURES.test(text("message")) ||
    MADE_BY_DRIVER.test(/^ +at .*/m.exec(text("stack"))?.[0] ?? "")
  );
}

function classesOf(object: object): string[] {
  const prototype = Object.getPrototypeOf(object) as object | null;
  return prototype ? [prototype.constructor?.name ?? "", ...classesOf(prototype)] : [];
}
