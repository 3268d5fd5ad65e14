// One copy of the code serves `import` and `require`, so `instanceof` holds across them.
export * from "./index.js";
