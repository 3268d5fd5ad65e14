// Refuses a module that is older than this client. HELLO tells, and needs no permission.

import { RejectedError } from "../errors.js";
import { later } from "../waiting.js";
import type { NodeName } from "./driver.js";
import { isUnavailable } from "./failures.js";

/** 0.2.0, as the server numbers it. */
const OLDEST_MODULE = 200;
/** How long a refusal stands before the node is asked again. */
const BETWEEN_CHECKS = 1000;

export class Versions {
  /** The nodes that have passed since they were last down. */
  readonly passed = new Set<NodeName>();
  readonly #checks = new Map<NodeName, Promise<void>>();

  /** Callers share one HELLO. A missing module passes, and shows at the first command. */
  check(node: NodeName, hello: () => Promise<unknown>): Promise<void> {
    const known = this.#checks.get(node);
    if (known) return known;
    const check = hello().then((reply) => {
      refuseOlder(reply);
      this.passed.add(node);
    });
    this.#checks.set(node, check);
    const end = () => this.#checks.delete(node);
    check.then(end, (error) => (isUnavailable(error) ? end() : later(BETWEEN_CHECKS, end)));
    return check;
  }
}

function refuseOlder(hello: unknown): void {
  const modules = (fieldOf(hello, "modules") ?? []) as unknown[];
  const ours = modules.find((it) => String(fieldOf(it, "name")) === "guard");
  const version = ours ? Number(fieldOf(ours, "ver")) : OLDEST_MODULE;
  if (version >= OLDEST_MODULE) return;
  throw new RejectedError(
    `the server has redis-guard 0.${Math.floor(version / 100)}.${version % 100}, and this client ` +
      "needs 0.2.0 or later: upgrade the module first",
  );
}

/** A map is an object or a flat array, by the driver and its protocol. */
function fieldOf(map: unknown, name: string): unknown {
  if (!Array.isArray(map)) return (map as Record<string, unknown>)[name];
  return map.find((_, at) => at % 2 === 1 && String(map[at - 1]) === name);
}
