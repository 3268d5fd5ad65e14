// Compiled and not run: Keyv's and cache-manager's own types take ours.

import { createCache } from "cache-manager";
import Keyv from "keyv";
import { Guard } from "../dist/index.js";
import { keyvOptions, wrap } from "../dist/keyv.js";

const keyv = new Keyv(keyvOptions(Guard.inMemory()));
export const total: number = await wrap(createCache({ stores: [keyv] }), "a", () => 7, 1000);
export const name: string = await wrap(keyv, "b", () => Promise.resolve("Ada"), 0);
