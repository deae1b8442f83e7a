// Side-by-side clips on one clock, with a choice of what to compare.
const { scenes, choices, cells } = JSON.parse(document.getElementById("clips").textContent);
const PIXELS = 480, PAUSE_S = 1.5;

function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

// Returns the clip's length in seconds, and a function that shows it at a time.
function addCard(parent, cell, start) {
  const card = add(parent, "figure", { className: "card" }), caption = add(card, "figcaption");
  card.style.setProperty("--colour", cell.colour);
  add(caption, "b", { textContent: cell.name });
  const status = add(caption, "span", { className: "status", textContent: "missing" });
  const pen = add(card, "canvas", { width: PIXELS, height: PIXELS }).getContext("2d");
  for (const [name, text, interval] of [...(cell.scores ?? []), ...(cell.verdict ? [["Verdict", cell.verdict]] : [])]) {
    const line = add(card, "p");
    add(line, "span", { textContent: name });
    add(line, "b", { textContent: text });
    add(line, "small", { textContent: interval ?? "" });
  }
  const clip = cell.clips[start];
  if (!clip) return { length: 0, show() {} };
  const length = (clip.states.length - 1) / cell.rate;
  let drawn = -1;
  function show(time) {
    const step = Math.min(Math.floor(time * cell.rate + 1e-6), clip.states.length - 1);
    if (step === drawn) return;
    drawn = step;
    pen.reset();
    pen.scale(PIXELS, PIXELS);
    SCENES[cell.scene](pen, scenes[cell.scene], clip.states.slice(0, step + 1), cell.colour);
    const done = clip.done !== null && step / cell.rate >= clip.done, failed = !done && step === clip.states.length - 1;
    status.textContent = done ? `done in ${clip.done} s` : failed ? "failed" : "running";
    status.className = `status ${done ? "done" : failed ? "failed" : ""}`;
  }
  return { length, show };
}

function setUp(viewer) {
  const find = (selector) => viewer.querySelector(selector), options = choices[viewer.dataset.sweep];
  const [button, slider, speed, start] = ["button", "[type=range]", "[name=speed]", "[name=start]"].map(find);
  let cards = [], time = 0, length = 0, playing = false, visible = false, previous = 0;

  function show() {
    slider.value = Math.min(time, length);
    find("output").textContent = `${Math.min(time, length).toFixed(1)} s`;
    for (const card of cards) card.show(time);
  }
  function choose() {
    find(".cards").replaceChildren();
    cards = options[find("input:checked").value].cells.map((index) => addCard(find(".cards"), cells[index], start.value));
    slider.max = length = Math.max(...cards.map((card) => card.length));
    time = 0;
    show();
  }
  function play(wanted) {
    playing = wanted;
    button.textContent = playing ? "Pause" : "Play";
  }
  function tick(now) {
    if (playing && visible) {
      time += Math.min(0.25, (now - previous) / 1000) * speed.value; // a hidden tab gets no frames
      if (time > length + PAUSE_S * speed.value) time = 0;
      show();
    }
    previous = now;
    requestAnimationFrame(tick);
  }

  options.forEach(({ label }, value) => {
    const choice = add(find(".choices"), "label", { textContent: label });
    add(choice, "input", { type: "radio", name: viewer.dataset.sweep, value, checked: !value, onchange: choose });
  });
  start.onchange = choose;
  button.onclick = () => play(!playing);
  slider.oninput = () => {
    play(false);
    time = slider.valueAsNumber;
    show();
  };
  new IntersectionObserver((entries) => (visible = entries.at(-1).isIntersecting)).observe(viewer);
  play(!matchMedia("(prefers-reduced-motion: reduce)").matches);
  choose();
  requestAnimationFrame(tick);
}

document.querySelectorAll(".viewer").forEach(setUp);
