// One episode's recent past and planned future, by step.

import { pack, unpack } from "./arrays.js";

export class Episode {
  step = 0; // of the next action
  last; // the action of the step before
  #task;
  #envelope;
  #number;
  #history = [];
  #planned = new Map();
  #committedUntil = 0;
  #nextPlanAt = 0;
  #resume;

  constructor(task, envelope, number, hold) {
    this.#task = task;
    this.#envelope = envelope;
    this.#number = number;
    this.last = hold;
  }

  get hasPlan() {
    return this.#planned.has(this.step);
  }

  get planIsDue() {
    return this.step >= this.#nextPlanAt;
  }

  observe(observation) {
    this.#history.push({ observation, executed: this.last });
    if (this.#history.length > this.#task.historySteps) this.#history.shift();
  }

  /** Fixes the next `steps` actions, or more if an earlier query fixed more, and asks for those after them. */
  query(steps) {
    this.#committedUntil = Math.max(this.#committedUntil, this.step + Math.min(steps, this.#task.maxCommittedSteps));
    const committed = [];
    for (let step = this.step; step < this.#committedUntil; step++) {
      committed.push(this.#envelope.follow(committed.at(-1) ?? this.last, this.#planned.get(step)));
    }
    const seen = (key) => pack(this.#history.map(({ observation }) => observation[key]));
    return {
      episode: this.#number,
      step: this.step,
      observations: Object.fromEntries(this.#task.observations.map(({ key }) => [key, seen(key)])),
      executed: pack(this.#history.map(({ executed }) => executed)),
      committed: committed.length ? pack(committed) : undefined,
      resume: this.#resume,
    };
  }

  accept(chunk) {
    const rows = unpack(chunk.actions, this.#task.chunkSteps, this.#task.action.length);
    const firstOpen = Math.max(this.step, this.#committedUntil, chunk.firstStep);
    for (const step of this.#planned.keys()) if (step >= firstOpen) this.#planned.delete(step);
    // A planner's own hold is left unplanned, so that it counts towards a halt.
    if (!chunk.holdReason) {
      rows.slice(firstOpen - chunk.firstStep).forEach((row, index) => this.#planned.set(firstOpen + index, row));
    }
    this.#resume = chunk.resume.length ? chunk.resume : undefined;
    this.#nextPlanAt = chunk.step + this.#task.replanSteps;
  }

  pop() {
    this.last = this.#envelope.follow(this.last, this.#planned.get(this.step));
    this.#planned.delete(this.step++);
    return this.last;
  }
}
