import js from "@eslint/js";
import ts from "typescript-eslint";

const TYPED = ["**/*.ts", "**/*.mts"];

export default [
  { ignores: ["dist", "build", "eslint.config.mjs", "frameworks/types.mts"] },
  js.configs.recommended,
  {
    files: ["frameworks/*.js"],
    languageOptions: { globals: { Buffer: false, URL: false, fetch: false, console: false } },
  },
  ...ts.configs.recommendedTypeChecked.map((config) => ({ ...config, files: TYPED })),
  {
    files: TYPED,
    languageOptions: { parserOptions: { project: ["tsconfig.build.json", "tsconfig.json"] } },
    rules: {
      "@typescript-eslint/no-floating-promises": [
        "error",
        {
          allowForKnownSafeCalls: [
            { from: "package", package: "node:test", name: ["test", "describe"] },
          ],
        },
      ],
      // A loader's error and an abort's reason are passed on as they are.
      "@typescript-eslint/prefer-promise-reject-errors": "off",
    },
  },
];
