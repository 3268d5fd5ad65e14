// A module that is older than this client.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { DRIVERS, IS_FULL_RUN } from "./support/clients.js";
import { eventually } from "./support/eventually.js";
import { modulePath } from "./support/servers.js";
import { never, setUp } from "./support/service.js";

const old = process.env.GUARD_OLD_MODULE;
const REFUSAL = {
  name: "RejectedError",
  message:
    "the server has redis-guard 0.1.0, and this client needs 0.2.0 or later: upgrade the module first",
};

describe("versions", { concurrency: 4, skip: !old && "GUARD_OLD_MODULE is not set" }, () => {
  for (const driver of IS_FULL_RUN ? DRIVERS : DRIVERS.slice(0, 2)) {
    for (const topology of ["single", "sentinel", "cluster"] as const) {
      test(`${driver}, ${topology}: an older module is refused until it is upgraded`, async (t) => {
        const { servers, open } = await setUp(t, topology, driver);
        const { guard } = await open();
        // The last primary has the slot of {a}.
        const [orders, last] = [guard.cache("{a}:"), servers.primaries.at(-1)!];
        await last.replace(modulePath(old));
        await eventually("reads are refused", () =>
          assert.rejects(
            orders.get(1, () => "row"),
            REFUSAL,
          ),
        );
        await eventually("so is a check", () => assert.rejects(guard.check(), REFUSAL));
        await assert.rejects(guard.throttle("{a}rate", { limit: 1, window: 1000 }), REFUSAL);
        assert.equal(guard.isInOutage, false);

        await last.replace(modulePath());
        await eventually(
          "reads are served",
          async () => (await orders.read(1, () => "row")).status === "HIT",
        );
        await last.call("CONFIG RESETSTAT");
        assert.equal(await orders.get(1, never), "row");
        assert.equal(await last.info("cmdstat_hello"), undefined);
      });
    }
  }
});
