import assert from "node:assert/strict";
import test from "node:test";
import { startFollower } from "./follower.js";
import { Stage, eventually } from "./stage.js";
import { View } from "./view.js";

test("the page shows a follower at work, stalled and back", async (t) => {
  const stage = new Stage();
  t.after(() => stage.close());
  const redis = await stage.startRedis({});
  const follower = await startFollower(stage, redis.url);
  const view = new View(await stage.newPage({ viewport: { width: 1280, height: 900 } }));
  await view.page.goto((await stage.startServe(redis, "200ms")).url);
  const explains = (pattern) => eventually(pattern, async () => pattern.test(await view.explain({ Key: "user:2", Filter: "users" })));

  await view.shows("#feeds", "current");
  await view.shows("#filters", "gating");
  stage.repeat(() => redis.send(["GUARD.GET", "user:9", "FILTER", "users", "9"], ["GUARD.AWAIT", "user:", "100ms"]));
  await view.answers("database", "Yes");
  await view.showsFigure("Follower's lag", /ms$/);
  await explains(/is ABSENT.*if the follower confirms/s);
  follower.sql("INSERT INTO users VALUES (2)");
  await explains(/is MISS.*passes the id/s);

  follower.signal("SIGSTOP");
  await view.shows("#feeds", "lapsed");
  await view.shows("#database li", /follower is down or behind.*"users"/);
  await view.answers("database", "No");
  await explains(/follower is stopped/);

  follower.signal("SIGCONT");
  await view.shows("#feeds", "current");
  await view.answers("database", "Yes");
  assert.deepEqual(view.problems, []);
});
