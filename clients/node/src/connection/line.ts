import { ignore, TIMED_OUT, within } from "../waiting.js";
import { type Command, notConnected, type Socket } from "./driver.js";
import { codeOf } from "./failures.js";

/** A connection of our own. It holds the process open only while it owes a reply. */
export class Line {
  readonly #connected: Promise<Socket>;
  #socket?: Socket;
  #isConnected = false;
  #isClosed = false;
  readonly #calls = new Set<(cause: Error) => void>();

  constructor(
    socket: Promise<Socket>,
    private readonly timeout: number,
    /** Hears at once if the server closes it. */
    private readonly onLoss?: () => void,
  ) {
    this.#connected = this.#connect(socket);
    this.#connected.catch(() => this.close());
  }

  get isUsable(): boolean {
    return !this.#isClosed && (!this.#isConnected || this.#socket?.isOpen() === true);
  }

  /** `wait` is how long the server may block the command. */
  call(command: Command, wait = 0): Promise<unknown> {
    return this.#use((socket) => socket.send(command), wait);
  }

  /** For a caller with a timer of its own, once the line is connected. It holds no process open. */
  sendNow(command: Command, isText?: boolean): Promise<unknown> {
    return this.#socket?.send(command, isText) ?? notConnected();
  }

  subscribe(channel: string, hear: (message: unknown) => void): Promise<unknown> {
    return this.#use((socket) => socket.subscribe(channel, hear), 0);
  }

  async #use(send: (socket: Socket) => Promise<unknown>, wait: number): Promise<unknown> {
    let fail: (cause: Error) => void = ignore;
    const reply = new Promise((resolve, reject) => {
      this.#calls.add((fail = reject));
      this.#connected.then(send).then(resolve, reject);
    });
    this.#socket?.holdProcess(true);
    try {
      const result = await within(reply, wait + this.timeout);
      if (result === TIMED_OUT) throw new Error(`no reply in ${this.timeout} ms`);
      return result;
    } catch (cause) {
      if (!codeOf(cause)) this.close();
      throw cause;
    } finally {
      this.#calls.delete(fail);
      if (this.#calls.size === 0) this.#socket?.holdProcess(false);
    }
  }

  /** This also takes a blocked command out of the server's queue. */
  close(): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.#calls.forEach((fail) => fail(new Error("the connection was closed")));
    this.#socket?.close();
  }

  async #connect(made: Promise<Socket>): Promise<Socket> {
    const socket = await made;
    if (!this.#isClosed) {
      this.#socket = socket;
      const connected = await within(socket.connect(), this.timeout);
      if (connected === TIMED_OUT) throw new Error(`no connection in ${this.timeout} ms`);
    }
    if (this.#isClosed) {
      socket.close();
      throw new Error("the connection was closed");
    }
    this.#isConnected = true;
    if (this.onLoss) socket.onClose(this.onLoss);
    return socket;
  }
}
