import { setTimeout as sleep } from "node:timers/promises";

export const PATIENCE = 60_000;

/** Repeats the check until it neither throws nor gives false. */
export async function eventually(what: string, check: () => unknown): Promise<void> {
  const end = performance.now() + PATIENCE;
  for (let pause = 2; ; pause = Math.min(pause + 2, 40)) {
    let cause: unknown;
    try {
      if ((await check()) !== false) return;
    } catch (error) {
      cause = error;
    }
    if (performance.now() > end) throw new Error(`gave up waiting until ${what}`, { cause });
    await sleep(pause);
  }
}

/** A promise that the test settles. */
export function gate<T = void>(): { opened: Promise<T>; open: (value: T) => void } {
  let open!: (value: T) => void;
  return { opened: new Promise((resolve) => (open = resolve)), open };
}
