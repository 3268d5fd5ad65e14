import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import test from "node:test";
import { Stage, eventually } from "./stage.js";

// Runs the command in an 80 by 24 terminal, then prints its status and the terminal's mode.
async function terminal(t, command) {
  const stage = new Stage();
  t.after(() => stage.close());
  const redis = await stage.startRedis({});
  const env = { ...process.env, REDIS_GUARD_URL: redis.url };
  const tmux = (...args) => execFileSync("tmux", ["-f", "/dev/null", "-S", join(stage.dir, "tmux"), ...args], { env }).toString();
  const script = `trap : INT; "$GUARD_CLI" ${command}; echo "status $?" $(stty -a | grep -o '.icanon'); cat`;
  tmux("new-session", "-d", "-x", "80", "-y", "24", "sh", "-c", script);
  stage.defer(() => tmux("kill-server"));
  const screen = () => tmux("capture-pane", "-p");
  return { stage, redis, tmux, screen, shows: (pattern) => eventually(pattern, () => pattern.test(screen())) };
}

test("top redraws, survives an outage, and gives the terminal back", async (t) => {
  const { stage, redis, tmux, screen, shows } = await terminal(t, "top --interval 200ms");
  await shows(/reads\/s 0 /);
  const stopTraffic = stage.repeat(() => redis.send(["GUARD.GET", `\x1b[2J${"long".repeat(40)}`]));
  await shows(/\d+ {2}\\u\{1b\}\[2Jlong/);
  assert.match(screen(), /^redis-guard on /);
  assert.doesNotMatch(screen(), /^[long]+$/m);

  await stopTraffic();
  await redis.process.stop();
  await shows(/DOWN: cannot connect/);
  tmux("send-keys", "q");
  await shows(/^status 0 icanon/);
});

test("load shows its progress, and Ctrl-C drops the build", async (t) => {
  const { redis, tmux, shows } = await terminal(t, "load f -- sh -c 'seq 50000; exec sleep 600'");
  await shows(/4\d,\d{3} ids/);
  tmux("send-keys", "C-c");
  await shows(/Nothing was committed\.\nstatus 1/);
  assert.match(await redis.send(["EXISTS", "f"]), /^:0/);
});
