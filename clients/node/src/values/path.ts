/** A key of an object, an index of an array, or the place of a Map's or a Set's entry. */
export type Step = string | number | { entry: number };

/** A row that would not come back as it went in. It names the field, and never a value. */
export class Loss extends Error {
  constructor(path: Step[], why: string) {
    super(`${path.length === 0 ? "it" : `its field ${spell(path)}`} ${why}`);
  }
}

function spell(path: Step[]): string {
  const steps = path.map((step) => {
    if (typeof step === "object") return `[entry ${step.entry}]`;
    const isName = typeof step === "string" && /^[\p{L}_$][\p{L}\d_$]*$/u.test(step);
    return isName ? `.${step}` : `[${JSON.stringify(step)}]`;
  });
  return steps.join("").replace(/^\./, "");
}
