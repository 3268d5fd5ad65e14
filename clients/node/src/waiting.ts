// Timers, and waits that can be cancelled. Only a timer that a caller awaits holds the process open.

/** Node.js fires a longer timer at once. */
const LONGEST_TIMER = 2 ** 31 - 1;
/** How often a caller that cannot block on the server asks again. */
export const POLL = 50;

export const ignore = (): void => {};

export class Deadline {
  readonly #at: number;

  constructor(after: number, from = performance.now()) {
    this.#at = from + after;
  }

  get left(): number {
    return Math.max(0, this.#at - performance.now());
  }

  get hasPassed(): boolean {
    return this.left === 0;
  }

  /** The rest between two polls. */
  pause(signal?: AbortSignal, time = POLL): Promise<void> {
    return within(new Promise(ignore), Math.min(time, this.left), signal).then(ignore);
  }
}

/** Runs `task` later, unless the process ends first. Returns a function that cancels it. */
export function later(time: number, task: () => void): () => void {
  let timer: NodeJS.Timeout;
  const arm = (left: number) => {
    const next = left > LONGEST_TIMER ? () => arm(left - LONGEST_TIMER) : task;
    timer = setTimeout(next, Math.min(left, LONGEST_TIMER)).unref();
  };
  arm(time);
  return () => clearTimeout(timer);
}

/** Rejects as soon as the signal aborts. The work goes on, and `onLate` gets its result. */
export function abortable<T>(
  work: Promise<T>,
  signal: AbortSignal | undefined,
  onLate?: (result: T) => void,
): Promise<T> {
  if (!signal) return work;
  return new Promise((resolve, reject) => {
    const stop = onAbort(signal, () => reject(signal.reason));
    work
      .then((result) => (signal.aborted ? onLate?.(result) : resolve(result)), reject)
      .then(stop, stop);
  });
}

const abortTasks = new WeakMap<AbortSignal, Set<() => void>>();

/** Many reads may share a signal, and Node.js warns of more than ten listeners: we add one. */
export function onAbort(signal: AbortSignal, task: () => void): () => void {
  if (signal.aborted) {
    task();
    return ignore;
  }
  const tasks = abortTasks.get(signal) ?? new Set();
  if (!abortTasks.has(signal)) {
    abortTasks.set(signal, tasks);
    signal.addEventListener("abort", () => tasks.forEach((run) => run()), { once: true });
  }
  tasks.add(task);
  return () => tasks.delete(task);
}

export const TIMED_OUT = Symbol("timed out");

export async function within<T>(
  work: Promise<T>,
  time: number,
  signal?: AbortSignal,
): Promise<T | typeof TIMED_OUT> {
  let timer: NodeJS.Timeout | undefined;
  const first = new Promise<T | typeof TIMED_OUT>((resolve, reject) => {
    timer = setTimeout(resolve, Math.min(time, LONGEST_TIMER), TIMED_OUT);
    work.then(resolve, reject);
  });
  try {
    return await abortable(first, signal);
  } finally {
    clearTimeout(timer);
  }
}

/** As `within`, for the background. It gives undefined if the work is late or fails. */
export function briefly<T>(work: Promise<T>, time: number): Promise<T | void> {
  return new Promise((resolve) => {
    const cancel = later(time, resolve);
    void work.catch(ignore).then(resolve).then(cancel);
  });
}

/** Wakes background loops before their time. */
export class Bell {
  readonly #sleepers = new Set<() => void>();

  ring(): void {
    this.#sleepers.forEach((wake) => wake());
  }

  sleep(time: number): Promise<void> {
    return new Promise((resolve) => {
      const wake = () => {
        cancel();
        this.#sleepers.delete(wake);
        resolve();
      };
      const cancel = later(time, wake);
      this.#sleepers.add(wake);
    });
  }
}

/** Turns are given oldest first. */
export class Semaphore {
  #free: number;
  readonly #queue = new Set<() => void>();

  constructor(turns: number) {
    this.#free = turns;
  }

  tryAcquire(): boolean {
    if (this.#free === 0) return false;
    this.#free--;
    return true;
  }

  /** False if no turn came in time. */
  async acquire(patience: number, signal?: AbortSignal): Promise<boolean> {
    if (this.tryAcquire()) return true;
    let grant = ignore;
    const granted = new Promise<void>((resolve) => this.#queue.add((grant = resolve)));
    try {
      await within(granted, patience, signal);
    } catch (reason) {
      if (!this.#queue.delete(grant)) this.release();
      throw reason;
    }
    return !this.#queue.delete(grant);
  }

  /** Gives the turn back when the work ends, or at the limit: it may never end. */
  releaseAfter(work: Promise<unknown>, limit: number): void {
    void briefly(work, limit).then(() => this.release());
  }

  release(): void {
    const [next] = this.#queue;
    if (next === undefined) {
      this.#free++;
    } else {
      this.#queue.delete(next);
      next();
    }
  }
}
