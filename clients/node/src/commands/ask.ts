// Asks the server for one key, with the fallbacks for a filter in another slot, a server that
// refuses writes, and a module without GATE or BRIEF.

import type { Command } from "../connection/driver.js";
import {
  codeOf,
  isMoving,
  isUnavailable,
  isUnknownOption,
  isWriteRefusal,
} from "../connection/failures.js";
import type { CallOptions } from "../connection/link.js";
import type { Deadline } from "../waiting.js";
import { type Answer, answerOf, UNGUARDED } from "./answer.js";
import { duration, type Table } from "./table.js";

export interface Question {
  id: string;
  key: string;
  /** The id's shard of the filter, if this read uses one. */
  filter: string | undefined;
  isFresh: boolean;
  caller: string | undefined;
}

/** The filter is not used, is named in the command, has its answer carried, or is asked after. */
type Way = "none" | "named" | "carried" | "after";

/** A read whose first command has been sent. */
export interface Attempt {
  way: Way;
  reply: Promise<unknown>;
}

/** What BFCHECK says, and the age of the filter's mark, or 0. */
export interface Gate {
  word: string;
  age: number;
}

export class Asker {
  readonly #oneKey: CallOptions;
  readonly #twoKeys: CallOptions;
  readonly #lease?: string;

  constructor(
    private readonly table: Table,
    private readonly confirms: boolean,
    isText: boolean,
  ) {
    const { link, times } = table;
    const onLate = (reply: unknown, [, key]: Command) =>
      answerOf(link, String(key), reply).lease?.drop();
    this.#oneKey = { onLate, isText, hasTwoKeys: false };
    this.#twoKeys = { onLate, isText, hasTwoKeys: true };
    this.#lease = times.lease === undefined ? undefined : duration(times.lease);
  }

  begin(question: Question, way = this.#wayFor(question)): Attempt {
    const command = this.#get(question, way, "UNCHECKED");
    const options = way === "named" ? this.#twoKeys : this.#oneKey;
    return { way, reply: this.table.link.call(command, options) };
  }

  /** Never blocks on the server. An outage is UNGUARDED. */
  async ask(question: Question, attempt = this.begin(question)): Promise<Answer> {
    try {
      return await this.#conclude(question, attempt).catch((error) => {
        if (!isWriteRefusal(error)) throw error;
        return this.#askReadOnly(question);
      });
    } catch (error) {
      if (isUnavailable(error)) return UNGUARDED;
      throw error;
    }
  }

  /** Waits on the server for another's load. Undefined means that the caller should ask again. */
  async awaitFill(
    question: Question,
    deadline: Deadline,
    signal?: AbortSignal,
  ): Promise<Answer | undefined> {
    const { link } = this.table;
    const way = this.#wayFor(question);
    const gate = way === "carried" ? await this.gateOf(question) : undefined;
    const get = (wait: number) => this.#get(question, way, gate?.word, wait);
    const reply = await link.lines.wait(question.key, get, deadline, signal);
    if (reply === undefined) return undefined;
    const answer = await this.#answer(question, way, reply, gate);
    if (answer.status === "BUSY") await deadline.pause(signal);
    return answer;
  }

  /** Like the server's own gate, it fails open. */
  async gateOf({ filter = "", id }: Question): Promise<Gate> {
    const { link } = this.table;
    const check: Command = ["GUARD.BFCHECK", filter, id];
    try {
      const [word, age] = (await link.call([...check, "AGE"])) as unknown[];
      return { word: String(word), age: Number(age) };
    } catch (error) {
      // The filter's node may have an older module.
      const mayExist = codeOf(error) === "ERR" ? await link.call(check).catch(() => null) : null;
      return { word: mayExist === null ? "OPEN" : Number(mayExist) ? "MAYBE" : "ABSENT", age: 0 };
    }
  }

  #wayFor({ key, filter }: Question): Way {
    if (filter === undefined) return "none";
    return this.table.link.canShareCommand(key, filter) ? "named" : this.#wayApart();
  }

  #wayApart(): Way {
    return this.table.features.GATE.isUsable ? "carried" : "after";
  }

  #get(question: Question, way: Way, gate = "OPEN", wait?: number): Command {
    // In lower case, which ioredis would otherwise make several times for each hit.
    const command: Command = ["guard.get", question.key];
    if (way === "named") command.push("FILTER", question.filter ?? "", question.id);
    if (way === "carried") command.push("GATE", gate);
    if (wait !== undefined) command.push("WAIT", duration(wait));
    else if (this.table.features.BRIEF.isUsable) command.push("BRIEF");
    if (this.#lease !== undefined) command.push("LEASE", this.#lease);
    if (question.isFresh) command.push("FRESH");
    // Last: Redis takes the word after a caller named `filter` for a key.
    if (question.caller !== undefined) command.push("CALLER", question.caller);
    return command;
  }

  async #conclude(question: Question, { way, reply }: Attempt): Promise<Answer> {
    const { link, features } = this.table;
    try {
      const answer = await this.#answer(question, way, await reply);
      if (answer.status !== "UNCHECKED") return answer;
      const gate = await this.gateOf(question);
      const second = await link.call(this.#get(question, way, gate.word), this.#oneKey);
      return await this.#answer(question, way, second, gate);
    } catch (error) {
      const missing = (["BRIEF", "GATE"] as const).find((name) => isUnknownOption(error, name));
      if (missing) features[missing].noteMissing();
      // A key and its filter cannot share a command while their slot moves.
      const mustPart = missing === "GATE" || (way === "named" && isMoving(error));
      if (!missing && !mustPart) throw error;
      return this.#conclude(question, this.begin(question, mustPart ? this.#wayApart() : way));
    }
  }

  async #answer(question: Question, way: Way, reply: unknown, gate?: Gate): Promise<Answer> {
    const answer = answerOf(this.table.link, question.key, reply);
    if (gate && answer.status === "ABSENT") return { ...answer, ms: gate.age };
    if (way !== "after" || answer.status !== "MISS") return answer;
    const { word, age } = await this.gateOf(question);
    if (word !== "ABSENT") return answer;
    answer.lease?.drop();
    return { status: "ABSENT", ms: age };
  }

  async #askReadOnly(question: Question): Promise<Answer> {
    const { link } = this.table;
    const answer = answerOf(link, question.key, await link.call(["GUARD.GET_RO", question.key]));
    // No holder can fill a server that refuses writes, so BUSY is a miss too.
    const isMiss = answer.status === "BUSY" || (answer.status === "STALE" && question.isFresh);
    if (!isMiss) return answer;
    if (question.filter === undefined) return UNGUARDED;
    const { word, age } = await this.gateOf(question);
    // Nor does it take marks, so an ABSENT with an age could never be confirmed.
    return word === "ABSENT" && !(age > 0 && this.confirms)
      ? { status: "ABSENT", ms: 0 }
      : UNGUARDED;
  }
}
