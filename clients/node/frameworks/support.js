// The package as it is built, and a real server for each file of tests.

import { createRequire } from "node:module";
import { afterAll } from "vitest";

export const require = createRequire(new URL("../package.json", import.meta.url));
export const { Guard } = require("redis-guard");
export const { keyvOptions, wrap } = require("redis-guard/keyv");
export const { eventually, gate } = require("./build/test/support/eventually.js");
const { setUp } = require("./build/test/support/service.js");

export const start = () => setUp({ after: afterAll }, "single", "ioredis");
