// What the loaders around the running code hold, so that a read inside one does not wait for itself.

import { AsyncLocalStorage } from "node:async_hooks";

export interface Holdings {
  keys: Set<string>;
  hasOutageTurn: boolean;
  outer?: Holdings;
}

export class Nesting {
  readonly #innermost = new AsyncLocalStorage<Holdings>();
  #running = 0;

  get current(): Holdings | undefined {
    return this.#running === 0 ? undefined : this.#innermost.getStore();
  }

  async within<T>(holdings: Holdings, work: () => T | PromiseLike<T>): Promise<T> {
    this.#running++;
    try {
      return await this.#innermost.run(holdings, work);
    } finally {
      // Timers and sockets that the loader made keep this context for good.
      holdings.keys = new Set();
      holdings.hasOutageTurn = false;
      holdings.outer = undefined;
      // Before Node.js 24, every promise in the process is slower while a store is enabled.
      if (--this.#running === 0) this.#innermost.disable();
    }
  }
}

export function holdsKey(holdings: Holdings | undefined, key: string): boolean {
  return holdings !== undefined && (holdings.keys.has(key) || holdsKey(holdings.outer, key));
}

export function holdsOutageTurn(holdings: Holdings | undefined): boolean {
  return holdings !== undefined && (holdings.hasOutageTurn || holdsOutageTurn(holdings.outer));
}
