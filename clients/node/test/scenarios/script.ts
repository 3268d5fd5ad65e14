// The shared suite's files. tests/scenarios/README.md describes them.

import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { Topology } from "../support/servers.js";

export interface Load {
  tags?: string[];
  ttl?: number;
  store?: boolean;
  reads?: string[];
}

export interface Step {
  do?: string;
  repeat?: number;
  steps?: Step[];
  with?: string;
  is?: string;
  all?: string;
  min?: number;
  max?: number;
  eventually?: boolean;
  pick?: number;
  save?: string;
  times?: number;
  start?: string;
  client?: Record<string, unknown>;
  cache?: Record<string, unknown>;
  fresh?: boolean;
  max_staleness?: number;
  caller?: string;
  load?: Load;
  soft?: number;
  settle?: number;
  trust?: number;
}

export interface Scenario {
  name: string;
  on: Topology[];
  needs?: string[];
  rows?: string;
  policy?: object;
  steps: Step[];
}

export function readScenarios(): Scenario[] {
  const folder = "../../tests/scenarios";
  const files = readdirSync(folder).filter((name) => name.endsWith(".json"));
  return files.flatMap(
    (name) => JSON.parse(readFileSync(join(folder, name), "utf8")) as Scenario[],
  );
}

export function wordsOf(line: string): string[] {
  return line.split(" ").flatMap((word) => {
    const [, from, to] = /^(\d+)\.\.(\d+)$/.exec(word)?.map(Number) ?? [];
    if (from === undefined || to === undefined) return word;
    return Array.from({ length: to - from + 1 }, (_, at) => String(from + at));
  });
}

export function needsOwnServers(steps: Step[]): boolean {
  return steps.some(
    (it) =>
      ["kill", "kill_second", "failover", "replica", "start_moving"].includes(
        it.do?.split(" ")[0] ?? "",
      ) || needsOwnServers(it.steps ?? []),
  );
}

/** It has one client, and neither looks at a server nor sets its policy. */
export function isForOneProcess({ on, policy, needs, steps }: Scenario): boolean {
  const text = JSON.stringify(steps);
  const needsServer =
    /"do":"(redis|each|info|sent|time|warm)\b/.test(text) || needsOwnServers(steps);
  const clients = text.match(/"do":"open \w+"/g)?.length;
  return on.includes("single") && !policy && !needs && !needsServer && clients === 1;
}
