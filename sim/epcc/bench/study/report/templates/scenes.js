// Drawing one moment of an episode. Each scene takes its states so far, and fills a square of side 1.
const OBJECT = "#7d8794", GOAL = "#b2f2bb", EDGE = "#d5dbe3";

function trace(pen, points, colour, width, alpha = 1) {
  Object.assign(pen, { strokeStyle: colour, lineWidth: width, lineJoin: "round", globalAlpha: alpha });
  pen.beginPath();
  for (const point of points) pen.lineTo(...point);
  pen.stroke();
  pen.globalAlpha = 1;
}

function disc(pen, x, y, radius, colour) {
  pen.fillStyle = colour;
  pen.beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
  pen.fill();
}

function box(pen, x, y, width, height, colour) {
  pen.fillStyle = colour;
  pen.fillRect(x - width / 2, y - height / 2, width, height);
}

function within(pen, draw) {
  pen.save();
  draw();
  pen.restore();
}

// A state is the pusher's x and y, and the block's x, y and angle.
function drawPushT(pen, { size, parts, goal, radius }, states, colour) {
  const state = states.at(-1);
  const block = ([x, y, angle], fill) => within(pen, () => {
    pen.translate(x, y);
    pen.rotate(angle);
    pen.fillStyle = fill;
    pen.beginPath();
    for (const part of parts) part.forEach((corner, index) => (index ? pen.lineTo(...corner) : pen.moveTo(...corner)));
    pen.fill();
  });
  pen.scale(1 / size, 1 / size);
  trace(pen, [[5, 5], [size - 5, 5], [size - 5, size - 5], [5, size - 5], [5, 5]], EDGE, 4);
  block(goal, GOAL);
  block(state.slice(2), OBJECT);
  trace(pen, states.map((earlier) => earlier.slice(0, 2)), colour, 3, 0.35);
  disc(pen, state[0], state[1], radius, colour);
}

// A state is the effector's x, y, z and yaw, how far the gripper is shut, the cube's x, y and z, and the target's x
// and y, in metres. It lacks the cube's turn. Both views have y from left to right.
function drawCube(pen, { side, reach }, states, colour) {
  const [x, y, z, yaw, shut, cubeX, cubeY, cubeZ, targetX, targetY] = states.at(-1);
  const width = 0.84, floor = 0.82, gap = 0.0425 * (1 - shut) + 0.005;
  pen.scale(1 / width, 1 / width);
  pen.fillStyle = "#5f6b7a";
  pen.translate(width / 2, 0);
  within(pen, () => {
    pen.translate(0, -0.2);
    disc(pen, targetY, targetX, reach, GOAL);
    box(pen, cubeY, cubeX, side, side, OBJECT);
    trace(pen, states.map((earlier) => [earlier[1], earlier[0]]), colour, 0.005, 0.35);
    pen.translate(y, x);
    pen.rotate(-yaw);
    for (const finger of [-gap, gap]) box(pen, finger, 0, 0.012, 0.03, colour);
  });
  trace(pen, [[-width, 0.44], [width, 0.44]], EDGE, 0.003);
  within(pen, () => {
    pen.transform(1, 0, 0, -1, 0, floor);
    box(pen, 0, -0.005, width, 0.01, EDGE);
    box(pen, targetY, -0.005, 2 * reach, 0.01, "#69db7c");
    box(pen, cubeY, cubeZ, side, side, OBJECT);
    trace(pen, states.map((earlier) => earlier.slice(1, 3)), colour, 0.005, 0.35);
    trace(pen, [[y - gap, z - 0.01], [y - gap, z + 0.05], [y + gap, z + 0.05], [y + gap, z - 0.01]], colour, 0.011);
    box(pen, y, z + 0.07, 0.025, 0.04, colour);
  });
  pen.scale(1e-3, 1e-3); // browsers round small font sizes
  pen.font = "40px system-ui, sans-serif";
  pen.fillText("from above", -415, 40);
  pen.fillText("from the side", -415, 490);
}

const SCENES = { pusht: drawPushT, cube: drawCube };
