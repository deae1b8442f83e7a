// A real-time client for one episode: `Planner.connect`, then `act` once a control step.

import { randomInt } from "node:crypto";

import { Envelope } from "./envelope.js";
import { Episode } from "./episode.js";
import { Stream, endpoint } from "./stream.js";

const HANDSHAKE_S = 5;
const ROUND_TRIPS_REMEMBERED = 16;
const now = () => performance.now() / 1000;

export class Planner {
  task; // as the Welcome describes it
  halted = false; // once set, `act` holds for good
  #server;
  #stream;
  #envelope;
  #deadlineS;
  #maxHoldS;
  #seed = randomInt(2 ** 47);
  #episode;
  #episodes = 0;
  #askedAt; // the step of the query in flight
  #roundTrips; // in steps
  #heldSteps = 0;
  #actedAt;

  static async connect(address, task, { deadlineS = 1, maxHoldS = 3, ca, token } = {}) {
    if (![deadlineS, maxHoldS].every((seconds) => seconds > 0 && Number.isFinite(seconds))) {
      throw new Error("The deadline and the longest hold must be positive numbers of seconds.");
    }
    const planner = new Planner();
    planner.#deadlineS = deadlineS;
    planner.#maxHoldS = maxHoldS;
    planner.#server = endpoint(address, ca, token);
    try {
      await planner.#shakeHands(task);
    } catch (error) {
      planner.close();
      throw error;
    }
    return planner;
  }

  /** The action to execute now, for an array of numbers by key. Let the event loop run between calls. */
  act(given) {
    const observation = this.#checked(given);
    if (!this.#episode) this.#begin(this.#envelope.firstHold(this.#byName(observation)));
    else this.#noticePause();
    this.#actedAt = now();
    if (!this.halted) {
      this.#episode.observe(observation);
      if (this.#askedAt !== undefined) this.#collect();
      if (this.#askedAt === undefined && this.#episode.planIsDue) this.#ask();
      if (this.#episode.hasPlan) this.#heldSteps = 0;
      else this.#countHold(1);
    }
    return [...this.#episode.pop()];
  }

  /** Drops the stream, and with it any query in flight. */
  close() {
    this.#stream?.close();
    this.#stream = this.#askedAt = undefined;
  }

  async #shakeHands(task) {
    const started = now();
    this.#stream = new Stream(this.#server, { task, adaptive: true });
    const welcome = await this.#stream.welcome(Math.max(HANDSHAKE_S, this.#deadlineS));
    if (welcome.task.cameras.length) throw new Error(`${task} needs camera frames; this client sends vectors only.`);
    this.task = welcome.task;
    this.#envelope = new Envelope(welcome);
    this.#roundTrips = [Math.ceil((now() - started) * this.task.rateHz)];
  }

  #checked(given) {
    const entries = this.task.observations.map(({ key, values }) => {
      const vector = Array.from(given[key] ?? [], Math.fround);
      if (vector.length !== values.length || !vector.every(Number.isFinite)) {
        throw new Error(`Observation ${key} needs ${values.length} finite numbers.`);
      }
      return [key, vector];
    });
    return Object.fromEntries(entries);
  }

  #byName(observation) {
    const named = ({ key, values }) => values.map(({ name }, index) => [name, observation[key][index]]);
    return new Map(this.task.observations.flatMap(named));
  }

  #begin(hold) {
    this.#episode = new Episode(this.task, this.#envelope, ++this.#episodes, hold);
  }

  /** Forgets plans and history, but not the last action: a gripper must stay shut. */
  #startAfresh() {
    if (this.#askedAt !== undefined) this.close();
    this.#begin(this.#envelope.follow(this.#episode.last));
  }

  #noticePause() {
    const periods = (now() - this.#actedAt) * this.task.rateHz;
    if (periods > this.task.replanSteps + 1) {
      this.#startAfresh(); // what is buffered was meant for moments that have passed
      this.#countHold(periods - 1);
    }
  }

  #countHold(steps) {
    this.#heldSteps += steps;
    if (this.#heldSteps > this.#maxHoldS * this.task.rateHz) {
      this.halted = true; // people approach a robot that has stood still
      this.close();
      this.#startAfresh();
    }
  }

  #collect() {
    const { chunk, failure } = this.#stream;
    const waited = this.#episode.step - this.#askedAt;
    if (chunk) {
      this.#episode.accept(chunk);
      this.#askedAt = undefined;
      this.#roundTrips = [...this.#roundTrips, waited].slice(-ROUND_TRIPS_REMEMBERED);
    } else if (failure && !failure.transient) {
      throw failure;
    } else if (failure || waited >= this.#deadlineS * this.task.rateHz) {
      this.close();
    }
  }

  #ask() {
    const { name, modelDigest } = this.task;
    this.#stream ??= new Stream(this.#server, { task: name, expectation: { modelDigest }, adaptive: true, resuming: true });
    this.#stream.ask({ ...this.#episode.query(Math.max(...this.#roundTrips)), seed: this.#seed });
    this.#askedAt = this.#episode.step;
  }
}
