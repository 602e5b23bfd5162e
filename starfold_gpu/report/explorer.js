// Draws a report's panels. Every position, colour and size comes ready from the page's data.
"use strict";

const NONE = -1;
const REACH = 14; // pixels within which a point answers to the pointer
const ROUND_FROM = 1.2; // pixels of radius; smaller dots are squares, which are quicker

const scene = JSON.parse(document.getElementById("scene").textContent);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const one = (selector, root = document) => root.querySelector(selector);

function unpack(text, Type) {
  return new Type(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer);
}

const inputRows = unpack(scene.inputRows, Int32Array);
const panels = all(".panel").map((element, index) => ({
  index,
  element,
  canvas: one("canvas", element),
  places: unpack(scene.panels[index], Uint16Array),
}));

// A layer is the groups or the clumps. Its tables hold the rows of all its levels.
const layers = scene.layers.map((layer) => ({
  ...layer,
  parts: unpack(layer.parts, Int32Array),
  tables: all(`tbody[data-kind="${layer.kind}"]`).map((body) => ({
    body,
    rows: new Map(all("tr", body).map((row) => [Number(row.dataset.node), row])),
  })),
}));

const state = { layer: layers[0], chosen: NONE };

function findingOf(point) {
  const part = state.layer.parts[point];
  return part === NONE ? NONE : state.layer.level.owners[part];
}

function sizeOf({ canvas }) {
  const { width, height } = canvas.getBoundingClientRect();
  return { width, height }; // a plain object is quicker to read for every point
}

// In CSS pixels, or null if the point is out of view.
function locate({ places }, point, { width, height }) {
  const [x, y] = [places[2 * point], places[2 * point + 1]];
  return x > scene.fullScale
    ? null
    : [(x / scene.fullScale) * width, (1 - y / scene.fullScale) * height];
}

// Drawing

function drawDots(context, panel, size, radius, colourOf) {
  let current = null;
  for (let point = 0; point < inputRows.length; point++) {
    const colour = colourOf(findingOf(point));
    const place = colour && locate(panel, point, size);
    if (!place) continue;
    if (colour !== current) context.fillStyle = current = colour;
    if (radius < ROUND_FROM) {
      context.fillRect(place[0] - radius, place[1] - radius, 2 * radius, 2 * radius);
    } else {
      context.beginPath();
      context.arc(...place, radius, 0, 2 * Math.PI);
      context.fill();
    }
  }
}

function drawNumbers(context, numbers, { width, height }) {
  Object.assign(context, {
    font: "600 12px system-ui, sans-serif",
    fillStyle: "#1c2330",
    strokeStyle: "white",
    lineWidth: 3,
    lineJoin: "round",
  });
  for (const [text, x, y] of numbers) {
    const left = Math.min(x * width + 5, width - context.measureText(text).width - 2);
    const place = [left, Math.max((1 - y) * height - 5, 12)];
    context.strokeText(text, ...place);
    context.fillText(text, ...place);
  }
}

function drawPanel(panel) {
  const { canvas, element, index } = panel;
  const { chosen, layer } = state;
  const { level } = layer;
  const size = sizeOf(panel);
  canvas.width = Math.round(size.width * devicePixelRatio);
  canvas.height = Math.round(size.height * devicePixelRatio);
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  const dots = (radius, colourOf) => drawDots(context, panel, size, radius, colourOf);
  const entry = layer.entries[level.nodes[chosen]];
  if (chosen === NONE) {
    dots(scene.fieldRadius, (finding) => finding === NONE && scene.grey);
    dots(level.radius, (finding) => scene.palette[level.shades[finding]]);
    drawNumbers(context, level.numbers[index], size);
  } else {
    const colour = scene.palette[level.colours[chosen]];
    dots(scene.fieldRadius, (finding) => finding !== chosen && scene.grey);
    dots(entry?.radius ?? level.radius, (finding) => finding === chosen && colour);
  }
  const unseen = entry?.unseen[index];
  one(".of-chosen", element).textContent = unseen
    ? `${unseen.toLocaleString("en")} of them in ${layer.kind} ${chosen}`
    : "";
}

// Choosing

function choose(layer, finding) {
  Object.assign(state, { layer, chosen: finding });
  for (const row of all("tr[data-node]")) {
    const own = row.parentNode.dataset.kind === layer.kind && row.dataset.finding === `${finding}`;
    one("button", row).ariaPressed = own;
  }
  for (const input of all('input[name="kind"]')) input.checked = input.value === layer.kind;
  const words = one('.findings tr:has([aria-pressed="true"]) .words span')?.textContent ?? "";
  one("#chosen b").textContent = finding === NONE ? "" : `${layer.kind} ${finding}`;
  one("#chosen span").textContent = words;
  one("#hint").hidden = finding !== NONE;
  one("#show-all").hidden = finding === NONE;
  panels.forEach(drawPanel);
}

function toggle(layer, finding) {
  choose(layer, layer === state.layer && finding === state.chosen ? NONE : finding);
}

function setLevel(layer, index) {
  const level = (layer.level = layer.levels[index]);
  for (const { body, rows } of layer.tables) {
    const listed = level.listed.map((finding) => {
      const row = rows.get(level.nodes[finding]);
      row.hidden = false;
      row.dataset.finding = finding;
      row.style.setProperty("--colour", scene.palette[level.shades[finding]]);
      one("button", row).textContent = finding;
      return row;
    });
    body.replaceChildren(...listed);
  }
  for (const note of all(`.unlisted[data-kind="${layer.kind}"]`)) note.textContent = level.unlisted;
}

// The nearest point within reach. With `wanted`, the nearest of those that it accepts.
function pointAt(panel, { offsetX, offsetY }, wanted = () => true) {
  const size = sizeOf(panel);
  let [nearest, least] = [NONE, REACH];
  for (let point = 0; point < inputRows.length; point++) {
    const place = wanted(point) && locate(panel, point, size);
    const distance = place ? Math.hypot(place[0] - offsetX, place[1] - offsetY) : Infinity;
    if (distance < least) [nearest, least] = [point, distance];
  }
  return nearest;
}

// A member goes before the field, which would otherwise hide a small clump from the pointer.
function pointedAt(panel, event) {
  const member = pointAt(panel, event, (point) => findingOf(point) !== NONE);
  return member === NONE ? pointAt(panel, event) : member;
}

function markPoint(point) {
  for (const panel of panels) {
    const ring = one(".ring", panel.element);
    const place = point !== NONE && locate(panel, point, { width: 100, height: 100 });
    ring.hidden = !place;
    if (place) Object.assign(ring.style, { left: `${place[0]}%`, top: `${place[1]}%` });
  }
  const finding = point === NONE ? NONE : findingOf(point);
  const facts = [
    `Row ${inputRows[point]}`,
    scene.ids?.[point],
    finding !== NONE && `${state.layer.kind} ${finding}`,
  ];
  one("#pointed").textContent = point === NONE ? "" : facts.filter(Boolean).join(" · ");
}

// Only the list scrolls, so that the panels stay under the pointer.
function revealChosen() {
  const row = one('.findings tr:has([aria-pressed="true"])');
  const list = row?.closest(".scrolling");
  list?.scrollTo({ top: row.offsetTop - list.clientHeight / 2 });
}

function listenToPanel(panel) {
  panel.canvas.addEventListener("click", (event) => {
    const point = pointedAt(panel, event);
    toggle(state.layer, point === NONE ? NONE : findingOf(point));
    revealChosen();
  });
  panel.canvas.addEventListener("pointermove", (event) => markPoint(pointedAt(panel, event)));
  panel.canvas.addEventListener("pointerleave", () => markPoint(NONE));
}

function listenToTable(layer, body) {
  body.addEventListener("click", ({ target }) => {
    const row = target.closest("tr");
    one("button", row).focus();
    toggle(layer, Number(row.dataset.finding));
  });
  body.addEventListener("keydown", (event) => {
    const row = event.target.closest("tr");
    const next = { ArrowDown: row.nextElementSibling, ArrowUp: row.previousElementSibling };
    if (!next[event.key]) return;
    event.preventDefault();
    one("button", next[event.key]).focus();
    choose(layer, Number(next[event.key].dataset.finding));
  });
}

function listenToLevel(slider, layer) {
  slider.addEventListener("input", () => {
    const node = state.layer === layer ? layer.level.nodes[state.chosen] : undefined;
    setLevel(layer, slider.valueAsNumber);
    one("#level-name").textContent = slider.ariaValueText = layer.level.name;
    choose(layer, layer.level.nodes.indexOf(node)); // a group stays chosen while it exists
  });
}

function start() {
  const layerOf = (kind) => layers.find((layer) => layer.kind === kind);
  document.body.classList.add("live");
  for (const button of all("tr[data-node] button")) button.disabled = false;
  for (const layer of layers) {
    setLevel(layer, layer.ownLevel);
    for (const { body } of layer.tables) listenToTable(layer, body);
  }
  panels.forEach(listenToPanel);
  for (const slider of all("#level")) listenToLevel(slider, layerOf("group"));
  for (const input of all('input[name="kind"]')) {
    input.addEventListener("change", () => choose(layerOf(input.value), NONE));
  }
  one("#show-all").addEventListener("click", () => choose(state.layer, NONE));
  addEventListener("keydown", ({ key }) => key === "Escape" && choose(state.layer, NONE));
  addEventListener("resize", () => panels.forEach(drawPanel));
  choose(state.layer, NONE);
}

start();
