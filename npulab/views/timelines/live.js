// The live timeline's front end. live.py sends the scene, and explains what is clicked.

const [WORK, CRITICAL, WAIT] = [0, 1, 2];
const [LEFT, RIGHT, LANE, PITCH, HEADING, AXIS] = [104, 12, 26, 30, 18, 38]; // pixels
const NARROWEST_US = 0.002;
const MOST_LEGEND_LINES = 12;
const PAGE = `
  <b class="title"></b>
  <div class="controls">
    <select name="core" aria-label="core"></select>
    <label>colour by <select name="colour"><option>tile</option><option>line</option></select></label>
    <label><input type="checkbox" name="critical_path"> critical path</label>
    <button name="out">Zoom out</button><button name="all">Whole run</button>
  </div>
  <canvas tabindex="0" role="img"></canvas>
  <div class="legend"></div><div class="dead"></div>
  <div class="help">Drag to zoom, and click a bar for its source. Keys: ← → move, + − zoom.<br>
    Where bars are thinner than a pixel, height shows how busy the pipe is.</div>
  <div class="tip" hidden></div>
  <div class="details"></div><div class="warnings"></div>`;

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const copied = (view) => view.buffer.slice(view.byteOffset, view.byteOffset + view.byteLength);

/** One core's bars and waits. Those of a lane are consecutive, in order and disjoint. */
class Scene {
  constructor(sent) {
    Object.assign(this, sent);
    this.times = new Float64Array(copied(sent.times));
    this.codes = new Int32Array(copied(sent.codes));
    this.height = 0;
    this.lanes = sent.lanes.map((lane, row) => {
      const heads = lane.core !== sent.lanes[row - 1]?.core;
      this.height += PITCH + (heads ? HEADING : 0);
      return { ...lane, heads, y: this.height - PITCH };
    });
    // Lines get their colours in the order in which they first do work.
    this.rank = new Map();
    for (let i = 0; i < this.times.length / 2; i++) {
      if (this.coloured(i) && !this.rank.has(this.line(i))) this.rank.set(this.line(i), this.rank.size);
    }
  }

  start(i) { return this.times[2 * i]; }
  stop(i) { return this.times[2 * i + 1]; }
  lasts(i, digits = 3) { return `${+(this.stop(i) - this.start(i)).toPrecision(digits)} µs`; }
  kind(i) { return this.codes[4 * i]; }
  tile(i) { return this.codes[4 * i + 1]; }
  line(i) { return this.codes[4 * i + 2]; }
  word(i) { return this.words[this.codes[4 * i + 3]]; }
  coloured(i) { return this.kind(i) !== WAIT && this.word(i) !== "scalar work"; }

  /** The fill and ink for a tile or a line's rank. Grey is for none. */
  paint(number) {
    return this.fills[number < 0 ? 0 : 1 + (number % (this.fills.length - 1))];
  }

  /** The first of a lane's items that ends after `us`. */
  after(lane, us) {
    let [low, high] = [lane.from, lane.to];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.stop(middle) > us) high = middle;
      else low = middle + 1;
    }
    return low;
  }
}

class Timeline {
  constructor(model, root) {
    Object.assign(this, { model, root, canvas: root.querySelector("canvas") });
    this.pen = this.canvas.getContext("2d");
    this.tip = root.querySelector(".tip");
  }

  load() {
    this.scene = new Scene(this.model.get("scene"));
    this.root.querySelector(".title").textContent = this.scene.title;
    this.root.querySelector(".warnings").innerHTML = this.scene.warnings;
    this.root.querySelector(".dead").innerHTML = this.scene.dead;
    this.canvas.setAttribute("aria-label", `Timeline of ${this.scene.title}`);
    this.zoom(this.low ?? 0, this.high ?? this.scene.end);
  }

  x(us) { return LEFT + ((us - this.low) / (this.high - this.low)) * this.width; }
  us(x) { return this.low + ((x - LEFT) / this.width) * (this.high - this.low); }

  zoom(low, high) {
    const span = clamp(high - low, NARROWEST_US, this.scene.end);
    this.low = clamp(low, 0, this.scene.end - span);
    this.high = this.low + span;
    this.draw();
  }

  /** Move the window by a share of itself, and scale it about its middle. */
  step(shift, factor) {
    const span = this.high - this.low;
    const middle = this.low + span * (0.5 + shift);
    this.zoom(middle - (span * factor) / 2, middle + (span * factor) / 2);
  }

  draw() {
    const { canvas, pen, scene } = this;
    if (!canvas.clientWidth) return; // not yet on the page
    const style = getComputedStyle(this.root);
    const themed = (name, otherwise) => style.getPropertyValue(name).trim() || otherwise;
    this.ink = themed("--jp-ui-font-color1", style.color);
    this.muted = themed("--jp-ui-font-color2", "grey");
    this.width = Math.max(canvas.clientWidth - LEFT - RIGHT, 1);
    canvas.style.height = `${scene.height + AXIS}px`;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = (scene.height + AXIS) * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, { font: "11px Arial, sans-serif", textBaseline: "middle" });
    this.drawAxis();
    for (const lane of scene.lanes) this.drawLane(lane);
    this.outline(this.model.get("selected"), []);
    this.outline(this.model.get("awaited"), [4, 3]);
    if (this.drag?.moved) {
      pen.fillStyle = "rgba(128,128,128,0.3)";
      pen.fillRect(this.drag.from, 0, this.drag.to - this.drag.from, scene.height);
    }
    this.root.dataset.window = `${this.low} ${this.high}`;
  }

  write(text, x, y, colour, align = "center") {
    Object.assign(this.pen, { fillStyle: colour, textAlign: align });
    this.pen.fillText(text, x, y);
  }

  drawAxis() {
    const least = ((this.high - this.low) * 80) / this.width;
    const power = 10 ** Math.floor(Math.log10(least));
    const step = [1, 2, 5, 10].find((digit) => digit * power >= least) * power;
    const decimals = Math.max(0, -Math.floor(Math.log10(step) + 1e-9));
    for (let n = Math.ceil(this.low / step); n * step <= this.high; n++) {
      this.pen.fillStyle = "rgba(128,128,128,0.25)";
      this.pen.fillRect(this.x(n * step), HEADING, 1, this.scene.height - HEADING + 2);
      this.write((n * step).toFixed(decimals), this.x(n * step), this.scene.height + 11, this.muted);
    }
    this.write("time (µs)", LEFT + this.width / 2, this.scene.height + 28, this.ink);
  }

  edges(i) {
    return [this.scene.start(i), this.scene.stop(i)].map((us) => this.x(clamp(us, this.low, this.high)));
  }

  drawLane(lane) {
    const { pen, scene } = this;
    if (lane.heads) this.write(lane.core, 0, lane.y - HEADING / 2, this.muted, "left");
    this.write(lane.name, 0, lane.y + LANE / 2, this.ink, "left");
    const fade = this.model.get("critical_path");
    // Thin bars add up in their column of pixels, so the painting is bounded by the width.
    const [busy, strong] = [0, 1].map(() => new Float32Array(Math.ceil(this.width) + 2));
    const pxPerUs = this.width / (this.high - this.low);
    for (let i = scene.after(lane, this.low); i < lane.to && scene.start(i) < this.high; i++) {
      const left = Math.max(scene.start(i) - this.low, 0) * pxPerUs;
      const right = Math.min((scene.stop(i) - this.low) * pxPerUs, this.width);
      const bright = !fade || scene.kind(i) === CRITICAL;
      if (right - left >= 1) this.drawItem(i, lane.y, bright);
      else if (scene.kind(i) !== WAIT) {
        const column = Math.floor(left);
        const spill = Math.max(right - column - 1, 0);
        for (const sums of bright ? [busy, strong] : [busy]) {
          sums[column] += right - left - spill;
          sums[column + 1] += spill;
        }
      }
    }
    pen.fillStyle = scene.paint(lane.name.startsWith("S ") ? -1 : 0)[0];
    for (const [sums, alpha] of fade ? [[busy, 0.25], [strong, 1]] : [[busy, 1]]) {
      pen.globalAlpha = alpha;
      sums.forEach((sum, x) => sum && pen.fillRect(LEFT + x, lane.y + LANE, 1, -Math.max(sum * LANE, 1)));
    }
  }

  drawItem(i, y, bright) {
    const { pen, scene } = this;
    const [left, right] = this.edges(i);
    const waits = scene.kind(i) === WAIT;
    const byLine = this.model.get("colour") === "line" && scene.coloured(i);
    const [fill, ink] = scene.paint(byLine ? scene.rank.get(scene.line(i)) : scene.tile(i));
    Object.assign(pen, { fillStyle: fill, globalAlpha: waits ? 0.15 : bright ? 1 : 0.25 });
    const [inset, gap] = [waits ? 6 : 0, right - left > 3 ? 0.7 : 0];
    pen.fillRect(left, y + inset, right - left - gap, LANE - 2 * inset);
    pen.globalAlpha = 1;
    if (right - left < 9) return;
    const fitting = (texts) => texts.find((text) => pen.measureText(text).width + 3 < right - left);
    const tile = scene.tile(i);
    const name = fitting([this.name(i), ...(tile < 0 ? [] : [`tile ${tile}`, `${tile}`])]);
    const times = [scene.lasts(i), scene.lasts(i, 2), scene.lasts(i, 2).replace(" µs", "")];
    const lines = [name, name && !waits && fitting(times)].filter(Boolean);
    lines.forEach((text, row) => {
      const middle = y + LANE / 2 + 12 * row - 6 * (lines.length - 1);
      this.write(text, (left + right) / 2, middle, waits || !bright ? this.muted : ink);
    });
  }

  name(i) {
    return this.scene.word(i) + (this.scene.tile(i) < 0 ? "" : `, tile ${this.scene.tile(i)}`);
  }

  outline(i, dashes) {
    const lane = this.scene.lanes.find((each) => each.from <= i && i < each.to);
    if (!lane || this.scene.stop(i) < this.low || this.scene.start(i) > this.high) return;
    const [left, right] = this.edges(i);
    Object.assign(this.pen, { strokeStyle: this.ink, lineWidth: 2 });
    this.pen.setLineDash(dashes);
    this.pen.strokeRect(left, lane.y, right - left, LANE);
  }

  /** The item under the pointer, or -1. A thin one is caught from a pixel away. */
  find({ offsetX: x, offsetY: y }) {
    const lane = this.scene.lanes.find((each) => each.y <= y && y < each.y + PITCH);
    if (!lane || x < LEFT) return -1;
    const i = this.scene.after(lane, this.us(x));
    return i < lane.to && this.scene.start(i) <= this.us(x + 1) ? i : -1;
  }

  hover(event) {
    const { scene, tip, canvas } = this;
    const i = this.find(event);
    tip.hidden = i < 0;
    if (i < 0) return;
    const span = `${scene.lasts(i)}, from ${scene.start(i).toFixed(3)} to ${scene.stop(i).toFixed(3)}`;
    tip.textContent = `${this.name(i)}: ${span}\n${scene.lines[scene.line(i)].join(": ")}`;
    tip.style.left = "0";
    tip.style.left = `${clamp(event.offsetX + 12, 0, canvas.clientWidth - tip.offsetWidth)}px`;
    tip.style.top = `${canvas.offsetTop + event.offsetY + 18}px`;
  }

  legend() {
    const { rank, lines, fills } = this.scene;
    const byLine = this.model.get("colour") === "line";
    const colours = fills.length - 1;
    const labels = byLine
      ? [...rank.keys()].slice(0, MOST_LEGEND_LINES).map((line) => lines[line].join(": "))
      : Array.from({ length: colours }, (_, tile) => `tile ${tile}, ${tile + colours}, …`);
    const rows = labels.map((label, number) => {
      const [row, swatch] = [byLine ? "div" : "span", "i"].map((tag) => document.createElement(tag));
      swatch.style.background = this.scene.paint(number)[0];
      row.append(swatch, label);
      return row;
    });
    this.root.querySelector(".legend").replaceChildren(...rows);
  }
}

function listen(view, send) {
  const { canvas, root } = view;
  const inside = (event) => clamp(event.offsetX, LEFT, LEFT + view.width);
  canvas.onpointerdown = (event) => {
    if (event.button) return;
    view.drag = { from: inside(event), to: inside(event), moved: false };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (!view.drag) return view.hover(event);
    view.drag.to = inside(event);
    view.drag.moved = Math.abs(view.drag.to - view.drag.from) > 4;
    view.tip.hidden = true;
    view.draw();
  };
  canvas.onpointerup = (event) => {
    const drag = view.drag;
    view.drag = null;
    if (drag?.moved) view.zoom(...[drag.from, drag.to].sort((a, b) => a - b).map((x) => view.us(x)));
    else if (drag) send("selected", view.find(event));
  };
  canvas.onpointercancel = () => (view.drag = null);
  canvas.onpointerleave = () => (view.tip.hidden = true);
  const keys = { ArrowLeft: [-0.25, 1], ArrowRight: [0.25, 1], "+": [0, 0.5], "=": [0, 0.5], "-": [0, 2] };
  canvas.onkeydown = (event) => {
    if (!keys[event.key] || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    view.step(...keys[event.key]);
  };
  root.querySelector("[name=out]").onclick = () => view.step(0, 3);
  root.querySelector("[name=all]").onclick = () => view.zoom(0, view.scene.end);
}

function render({ model, el }) {
  const root = el.appendChild(document.createElement("div"));
  Object.assign(root, { className: "npulab-live", innerHTML: PAGE });
  const view = new Timeline(model, root);
  const send = (name, value) => {
    model.set(name, value);
    model.save_changes();
  };
  const controls = [...root.querySelectorAll("select, input")];
  const field = (control) => (control.type === "checkbox" ? "checked" : "value");
  controls[0].append(...model.get("choices").map((name) => new Option(name)));
  for (const control of controls) control.onchange = () => send(control.name, control[field(control)]);
  const refresh = () => {
    for (const control of controls) control[field(control)] = model.get(control.name);
    root.querySelector(".details").innerHTML = model.get("details"); // escaped by markup.py
    view.legend();
    view.draw();
  };
  const reload = () => {
    view.load();
    refresh();
  };
  model.on("change:scene", reload);
  // The stock widgets get this class when their kernel stops, and anywidget leaves it off.
  model.on("comm_live_update", () => el.classList.add("jupyter-widgets-disconnected"));
  for (const name of ["colour", "critical_path", "selected", "awaited", "details"]) {
    model.on(`change:${name}`, refresh);
  }
  listen(view, send);
  reload();
  const resized = new ResizeObserver(() => requestAnimationFrame(() => view.draw()));
  const rethemed = new MutationObserver(() => view.draw());
  resized.observe(view.canvas);
  rethemed.observe(document.body, { attributeFilter: ["data-jp-theme-name"] });
  return () => [resized, rethemed].forEach((observer) => observer.disconnect());
}

export default { render };
