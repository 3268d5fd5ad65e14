import { createRequire } from "node:module";

const require = createRequire(new URL("../../clients/node/package.json", import.meta.url));
const globals = { console: "readonly", process: "readonly", URL: "readonly" };

export default [require("@eslint/js").configs.recommended, { languageOptions: { globals } }];
