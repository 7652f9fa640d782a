import { type ChildProcess, spawn } from "node:child_process";
import type { Socket } from "node:net";
import { Connection } from "./connection.js";
import { findExecutable } from "./executable.js";

/** A `backlot serve`. It ends when its stdin does, and so with this process, however that ends. */
export class Server {
  readonly connection: Connection;
  readonly #child: ChildProcess;
  readonly #ended: Promise<unknown>;

  constructor(flags: string[]) {
    // In a session of its own, so that after Ctrl-C the caller can still close its sandbox.
    const child = spawn(findExecutable(), ["serve", ...flags], {
      stdio: ["pipe", "pipe", "inherit"],
      detached: true,
    });
    this.#child = child;
    // eslint-disable-next-line @typescript-eslint/no-unsafe-class-instance-assignment -- pipes are sockets
    this.connection = new Connection(child.stdout as Socket, child.stdin as Socket);
    this.#ended = new Promise((settle) => child.on("exit", settle).on("error", settle));
    child.on("error", (error) => this.connection.end(`cannot start backlot: ${error.message}`));
    child.unref();
  }

  /** Waits until its results are written. */
  async stop(): Promise<void> {
    this.#child.ref();
    this.connection.end("this sandbox is closed");
    await this.#ended;
  }
}
