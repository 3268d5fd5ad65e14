import type { Command, Login, Sentinels } from "./driver.js";
import { Line } from "./line.js";

type Server = Record<string, string>;

/** What Sentinel says of each server, for GUARD.VERIFY. */
export class SentinelView {
  #line?: Line;

  constructor(
    private readonly sentinels: Sentinels,
    private readonly login: Login,
    private readonly timeout: number,
  ) {}

  /** A line of `field=value` words for each. */
  async view(): Promise<string> {
    const services = await this.#ask(["SENTINEL", "MASTERS"]);
    const primary = services.find((it) => services.length === 1 || this.sentinels.isOurs(it));
    if (!primary?.name) throw new Error("it does not know this primary");
    const replicas = await this.#ask(["SENTINEL", "REPLICAS", primary.name]);
    const peers = await this.#ask(["SENTINEL", "SENTINELS", primary.name]);
    const words = (server: Server) => Object.entries(server).map((pair) => pair.join("="));
    return [primary, ...replicas, ...peers].map((server) => words(server).join(" ")).join("\n");
  }

  close(): void {
    this.#line?.close();
  }

  async #ask(command: Command): Promise<Server[]> {
    if (!this.#line?.isUsable) {
      this.close();
      this.#line = new Line(this.sentinels.socket(this.login), this.timeout);
    }
    return ((await this.#line.call(command)) as object[]).map((server) => {
      // A list in RESP2, and a map in RESP3.
      const words = (Array.isArray(server) ? server : Object.entries(server).flat()).map(String);
      const pairs = words.flatMap((word, at) => (at % 2 ? [] : [[word, words[at + 1]]]));
      return Object.fromEntries(pairs) as Server;
    });
  }
}
