// Asks the server for one key, also with a filter in another slot, or when it refuses writes.

import type { Command } from "../connection/driver.js";
import { isMoving, isUnavailable, isWriteRefusal } from "../connection/failures.js";
import type { CallOptions } from "../connection/link.js";
import type { Tracked } from "../connection/tracking.js";
import type { Deadline } from "../waiting.js";
import { type Answer, answerOf, OUTAGE, saysNoRow } from "./answer.js";
import { duration, type Table } from "./table.js";

/** For AFTER, from a read that has passed no barrier. */
export const NO_PROOF = "none";

export interface Question {
  id: string;
  key: string;
  /** The id's shard of the filter, if this read uses one. */
  filter: string | undefined;
  isFresh: boolean;
  caller: string | undefined;
  /** In whole milliseconds. */
  maxStaleness: number | undefined;
  /** What its barrier gave, once it has waited for one. */
  after?: string;
  /** The server has refused this read as a write. */
  isReadOnly?: boolean;
  /** Set while it is asked for the local cache. */
  tracked?: Tracked;
}

/** What BFCHECK says, and the age of the filter's mark, or 0. */
interface Gate {
  word: string;
  age: number;
}

/** Serves what is cached, and otherwise asks for the filter's answer. */
const UNCHECKED: Gate = { word: "UNCHECKED", age: 0 };

export class Asker {
  readonly #options: CallOptions;
  /** Whether replies name a barrier. Until one with no value has come, that is not known. */
  #isFollowed?: boolean;
  /** It is remembered: a node that has restarted empty, or is new to a cluster, does not know. */
  #followedPrefix = "";

  constructor(
    private readonly table: Table,
    private readonly confirms: boolean,
    isText: boolean,
  ) {
    const onLate = (reply: unknown, [, key]: Command) =>
      answerOf(table, String(key), reply).lease?.drop();
    this.#options = { onLate, isText };
  }

  /** Whether "no such row" is good only for a read that began before it was found. */
  get doubtsAbsence(): boolean {
    return this.confirms && this.#isFollowed !== false;
  }

  /** Sends a read's first command. */
  begin(question: Question): Promise<unknown> {
    return this.#send(question, this.#isApart(question) ? UNCHECKED : undefined);
  }

  /** Never blocks on the server. An outage is UNGUARDED. */
  async ask(question: Question, sent = this.begin(question)): Promise<Answer> {
    try {
      const answer = await this.#conclude(question, sent);
      // A server that refuses writes takes no fill and no mark, so there is none to wait for.
      const mustWait = answer.status === "BUSY" || answer.status === "UNCONFIRMED";
      return question.isReadOnly && mustWait ? OUTAGE : answer;
    } catch (error) {
      // Nothing is known to be current on a server that takes no writes.
      if (isWriteRefusal(error) && !question.isReadOnly && question.maxStaleness === undefined) {
        return this.ask({ ...question, isReadOnly: true });
      }
      if (isUnavailable(error)) return OUTAGE;
      throw error;
    }
  }

  /** Waits on the server for another's load. Undefined means that the caller should ask again. */
  async awaitFill(
    question: Question,
    deadline: Deadline,
    signal?: AbortSignal,
  ): Promise<Answer | undefined> {
    const gate = this.#isApart(question) ? await this.#gateOf(question) : undefined;
    const get = (wait: number) => this.#command(question, gate, wait);
    const reply = await this.table.link.lines.wait(question.key, get, deadline, signal);
    if (reply === undefined) return undefined;
    const answer = this.#answer(question, reply, gate);
    if (answer.status === "BUSY") await deadline.pause(signal);
    return answer;
  }

  /** Like the server's own gate, it fails open. */
  async #gateOf({ filter = "", id, after }: Question): Promise<Gate> {
    const proof = after === undefined ? [] : ["AFTER", after];
    const check = this.table.link.call(["GUARD.BFCHECK", filter, id, "AGE", ...proof]);
    const [word, age] = (await check.catch(() => ["OPEN", 0])) as unknown[];
    return { word: String(word), age: Number(age) };
  }

  #isApart({ key, filter }: Question): boolean {
    return filter !== undefined && !this.table.link.canShareCommand(key, filter);
  }

  #send(question: Question, gate?: Gate): Promise<unknown> {
    const { tracked } = question;
    const { onLate, isText } = this.#options;
    const options = tracked ? { onLate, isText, tracked } : this.#options;
    return this.table.link.call(this.#command(question, gate), options);
  }

  #command(question: Question, gate?: Gate, wait?: number): Command {
    const { key, filter, id, isFresh, caller, maxStaleness, after, isReadOnly } = question;
    const { lease } = this.table.times;
    // In lower case, which ioredis would otherwise make several times for each hit.
    const command: Command = [isReadOnly ? "guard.get_ro" : "guard.get", key];
    // The local cache needs the time that a hit has left.
    if (!question.tracked) command.push("BRIEF");
    if (gate) command.push("GATE", gate.word);
    else if (filter !== undefined) command.push("FILTER", filter, id);
    if (isFresh) command.push("FRESH");
    if (isReadOnly) return command;
    if (wait !== undefined) command.push("WAIT", duration(wait));
    if (lease !== undefined) command.push("LEASE", duration(lease));
    if (after !== undefined) command.push("AFTER", after);
    if (maxStaleness !== undefined) command.push("MAXSTALE", duration(maxStaleness));
    // Last: Redis takes the word after a caller named `filter` for a key.
    if (caller !== undefined) command.push("CALLER", caller);
    return command;
  }

  async #conclude(question: Question, sent: Promise<unknown>): Promise<Answer> {
    const reply = await sent.catch((error: unknown) => {
      if (!isMoving(error) || question.filter === undefined) throw error;
      // A key and its filter cannot share a command while their slot moves.
      return this.#send(question, UNCHECKED);
    });
    const answer = this.#answer(question, reply);
    if (answer.status !== "UNCHECKED") return answer;
    const gate = await this.#gateOf(question);
    return this.#answer(question, await this.#send(question, gate), gate);
  }

  #answer({ key, filter, after, isReadOnly }: Question, reply: unknown, gate?: Gate): Answer {
    const answer = answerOf(this.table, key, reply);
    const { status, stored, ms } = answer;
    if (stored || status === "UNCHECKED") return answer;
    // With a gate, the key's node cannot know the mark's age.
    const isMarked = status === "ABSENT" && (gate?.age ?? ms) > 0;
    // An empty name ends the following.
    if (answer.barrier === "") this.#isFollowed = false;
    const prefix = (this.#followedPrefix = answer.barrier ?? this.#followedPrefix);
    const barrier = prefix && key.startsWith(prefix) ? prefix : isMarked ? filter : undefined;
    this.#isFollowed ||= barrier !== undefined;
    const isChecked = after !== undefined && !isReadOnly;
    const isDoubted = saysNoRow(status) && barrier !== undefined && this.confirms && !isChecked;
    return isDoubted || status === "UNCONFIRMED"
      ? { status: "UNCONFIRMED", ms: 0, barrier }
      : answer;
  }
}
