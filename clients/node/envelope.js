// The Welcome's limits, enforced again whatever the server sends.

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export class Envelope {
  #values;

  constructor({ task, limits }) {
    this.#values = task.action.map((value, index) => ({
      ...value,
      low: Math.max(value.low, limits?.low[index] ?? -Infinity),
      high: Math.min(value.high, limits?.high[index] ?? Infinity),
      maxMotion: limits?.maxMotion[index] ?? Infinity,
    }));
  }

  /** The action that keeps the robot where an episode finds it. `observed` maps names to values. */
  firstHold(observed) {
    return this.#values.map(({ name, relative, commands, initial, low, high, maxMotion }) => {
      const hold = relative ? 0 : Math.fround(commands ? observed.get(commands) : (initial ?? 0));
      if (!(low - maxMotion <= hold && hold <= high + maxMotion)) {
        throw new Error(`${name} starts more than a step outside its limits. Move the robot inside them first.`);
      }
      return hold;
    });
  }

  /** The allowed action after `previous` that is nearest to `wanted`; without one, to holding still. */
  follow(previous, wanted) {
    return this.#values.map(({ relative, low, high, maxMotion }, index) => {
      const hold = relative ? 0 : previous[index];
      const near = wanted ? clamp(wanted[index], hold - maxMotion, hold + maxMotion) : hold;
      return Math.fround(clamp(near, low, high)); // float32, so that what is committed is exactly what is executed
    });
  }
}
