// Answers each line of observed values on stdin with a line of action values on stdout.

import { createInterface } from "node:readline";

import { Planner } from "./planner.js";

async function drive(planner) {
  const { name, rateHz, observations, action } = planner.task;
  const observed = observations.flatMap(({ values }) => values);
  const names = (values) => values.map((value) => value.name).join(" ");
  console.log(`${name} at ${rateHz} Hz: ${names(observed)} -> ${names(action)}`);
  for await (const line of createInterface({ input: process.stdin })) {
    const numbers = (line.match(/\S+/g) ?? []).map(Number);
    if (numbers.length !== observed.length || !numbers.every(Number.isFinite)) {
      throw new Error(`Each line needs ${observed.length} finite numbers.`);
    }
    const vectors = observations.map(({ key, values }) => [key, numbers.splice(0, values.length)]);
    const wasHalted = planner.halted;
    const values = planner.act(Object.fromEntries(vectors));
    if (planner.halted && !wasHalted) console.error("Halted: the robot has held still for too long.");
    console.log(values.join(" "));
  }
}

const [address, task, ...seconds] = process.argv.slice(2);
if (!task || seconds.length > 2) {
  console.error("Usage: node main.js ADDRESS TASK [DEADLINE_S [MAX_HOLD_S]]");
  process.exit(2);
}
const [deadlineS, maxHoldS] = seconds.map(Number);
const { EPCC_CA: ca, EPCC_TOKEN: token } = process.env;
try {
  const planner = await Planner.connect(address, task, { deadlineS, maxHoldS, ca, token });
  await drive(planner);
  planner.close();
} catch (error) {
  console.error(error.message);
  process.exit(1);
}
