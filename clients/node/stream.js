// One Plan stream, as a mailbox that the control loop reads without waiting.

import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

import grpc from "@grpc/grpc-js";
import loader from "@grpc/proto-loader";
import protobuf from "protobufjs";

const TRANSIENT = [grpc.status.OK, grpc.status.UNAVAILABLE, grpc.status.DEADLINE_EXCEEDED, grpc.status.CANCELLED];
const LOOPBACK = /^(localhost|127\.0\.0\.1|\[::1\]):\d+$/;
const LONGEST_TIMER_MS = 2 ** 31 - 1; // a longer one fires at once
// A shared pool would make a new stream sit out an earlier one's reconnect back-off.
const CHANNEL_OPTIONS = { "grpc.use_local_subchannel_pool": 1, "grpc.enable_http_proxy": 0 };

function loadService() {
  const schema = protobuf.loadSync(fileURLToPath(new URL("../../proto/epcc/v1/planner.proto", import.meta.url)));
  const json = schema.toJSON();
  // protobuf.js drops fields that it does not know, so the resume state is carried as the bytes that it came in.
  const { Chunk, Query } = json.nested.epcc.nested.v1.nested;
  Chunk.fields.resume.type = Query.fields.resume.type = "bytes";
  const definition = loader.fromJSON(json, { longs: Number, enums: String, defaults: true });
  return grpc.loadPackageDefinition(definition).epcc.v1.PlannerService;
}

const PlannerService = loadService();

/** Where the server is and how to be let in. `ca` is the path of its authority's PEM file. */
export function endpoint(address, ca, token) {
  if (token && !ca && !LOOPBACK.test(address)) throw new Error(`A token needs TLS: ${address} is not loopback.`);
  const metadata = new grpc.Metadata();
  if (token) metadata.set("authorization", `Bearer ${token}`);
  const credentials = ca ? grpc.credentials.createSsl(readFileSync(ca)) : grpc.credentials.createInsecure();
  return { address, credentials, metadata };
}

export class Stream {
  chunk; // the answer to the last query, once it has come
  failure; // once the stream has ended: an Error, with `transient` set if a new stream may help
  #client;
  #call;
  #asked;
  #greeted;

  constructor({ address, credentials, metadata }, hello) {
    this.#client = new PlannerService(address, credentials, CHANNEL_OPTIONS);
    this.#call = this.#client.Plan(metadata);
    this.#greeted = new Promise((settle) => {
      this.#call.on("data", ({ welcome, chunk }) => {
        if (welcome) settle(welcome);
        if (chunk && chunk.episode === this.#asked?.episode && chunk.step === this.#asked.step) this.chunk = chunk;
      });
      this.#call.on("error", () => {}); // the status follows
      this.#call.on("status", ({ code, details }) => {
        const error = new Error(`The stream ended with status ${code}: ${details}`);
        this.failure = Object.assign(error, { code, transient: TRANSIENT.includes(code) });
        settle();
      });
    });
    this.#call.write({ hello });
  }

  async welcome(timeoutS) {
    let timer;
    const timeout = new Promise((settle) => (timer = setTimeout(settle, Math.min(1000 * timeoutS, LONGEST_TIMER_MS))));
    const welcome = await Promise.race([this.#greeted, timeout]);
    clearTimeout(timer);
    if (!welcome) throw this.failure ?? new Error("The planner did not answer the Hello.");
    return welcome;
  }

  ask(query) {
    this.#asked = query;
    this.chunk = undefined;
    if (!this.failure) this.#call.write({ query });
  }

  close() {
    this.#call.cancel();
    this.#client.close();
  }
}
