// Answers the package's commands itself. All else runs as it does with Redis.

import {
  type Command,
  type Driver,
  type NodeName,
  ONLY,
  type Socket,
} from "../connection/driver.js";
import { ignore } from "../waiting.js";
import { Filters } from "./filters.js";
import { Keys } from "./keys.js";
import { Limits } from "./limits.js";
import { Words } from "./words.js";

export class MemoryDriver implements Driver {
  readonly keyPrefix = "";
  readonly isCluster = false;
  readonly #filters = new Filters();
  readonly #keys = new Keys(this.#filters);
  readonly #limits = new Limits();

  isReady = () => true;
  isClosed = () => false;
  watch = () => ignore;
  nodes = () => [ONLY];
  nodeOf = () => ONLY;

  send(_node: NodeName, command: Command): Promise<unknown> {
    const name = command[0].toUpperCase().replace("GUARD.", "");
    return new Promise((resolve) => resolve(this.#run(name, new Words(command))));
  }

  /** Nothing blocks, so a waiter polls. */
  socketTo(): Promise<Socket> {
    const done = () => Promise.resolve();
    return Promise.resolve({
      connect: done,
      isOpen: () => true,
      send: (command) => this.send(ONLY, command),
      subscribe: done,
      onClose: ignore,
      holdProcess: ignore,
      close: ignore,
    });
  }

  #run(name: string, words: Words): unknown {
    const [keys, filters, limits] = [this.#keys, this.#filters, this.#limits];
    switch (name) {
      case "GET":
      case "GET_RO":
        return keys.get(words, name === "GET");
      case "SETJITTER":
        return keys.setValue(words);
      case "SETNULL":
        return keys.setNull(words);
      case "INVALIDATE":
        return keys.invalidate(words);
      case "INVALIDATETAG":
        return keys.invalidateTag(words);
      case "RENEW":
        return keys.setLease(words, words.timeAt(2) ?? 0);
      case "UNLOCK":
        return limits.unlock(words) ? 1 : keys.setLease(words, 0);
      case "LOCK":
        return limits.lock(words);
      case "VERIFY":
        return limits.verify(words);
      case "THROTTLE":
        return limits.throttle(words);
      case "BFRESERVE":
        return filters.reserve(words);
      case "BFCLAIM":
        return filters.claim(words);
      case "BFLOAD":
        return filters.load(words);
      case "BFCOMMIT":
      case "BFABORT":
        return filters.end(words, name === "BFCOMMIT");
      case "AWAIT":
        return ["UNFOLLOWED", null];
      case "SCAN": {
        const prefix = words.all[2]!.slice(0, -1).replace(/\\(.)/g, "$1");
        return ["0", keys.startingWith(prefix).map((key) => Buffer.from(key))];
      }
      case "HELLO":
      case "PING":
        return [];
      default:
        throw new Error(`ERR a Guard in memory has no command ${name}`);
    }
  }
}
