// What the labs share: elements and controls, a plot, and a network's forward pass.
// These are plain scripts because a page that is opened from a file may not load modules.

"use strict";

const Lab = (() => {
  // Data

  const data = {};

  /** Turn the arrays that tools/lab_data/packing.py wrote into nested lists of typed arrays. */
  function unpack(entry) {
    if (entry === null || typeof entry !== "object") return entry;
    if (Array.isArray(entry)) return entry.map(unpack);
    if (!entry.base64) return Object.fromEntries(Object.entries(entry).map(([key, value]) => [key, unpack(value)]));
    const text = atob(entry.base64),
      bytes = new Uint8Array(text.length);
    for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
    const Kind = { int8: Int8Array, uint8: Uint8Array, int16: Int16Array, float16: Uint16Array }[entry.dtype];
    const flat = new Kind(bytes.buffer);
    return fold(entry.dtype === "float16" ? new Float32Array(flat).map(fromHalf) : flat, entry.shape);
  }

  function fromHalf(bits) {
    const sign = bits >> 15 ? -1 : 1,
      exponent = (bits >> 10) & 31,
      fraction = (bits & 1023) / 1024;
    return sign * (exponent ? (1 + fraction) * 2 ** (exponent - 15) : fraction * 2 ** -14);
  }

  function fold(flat, [count, ...rest]) {
    if (!rest.length) return flat;
    const size = flat.length / count;
    return range(count).map((i) => fold(flat.subarray(i * size, (i + 1) * size), rest));
  }

  // Numbers

  const range = (count) => [...Array(count).keys()];
  const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
  const round = (value, digits) => Number(value.toFixed(digits));
  const number = (value, digits = 2) => String(round(value, digits)).replace("-", "−");
  const percent = (share, digits = 0) => `${(100 * share).toFixed(digits)}%`;

  const activations = {
    none: (z) => z,
    step: (z) => (z > 1e-9 ? 1 : 0), // 0.1 + 0.2 - 0.3 must not fire
    sigmoid: (z) => 1 / (1 + Math.exp(-z)),
    tanh: Math.tanh,
    ReLU: (z) => Math.max(z, 0),
    ELU: (z) => (z > 0 ? z : Math.expm1(z)),
    GELU: (z) => z * normalCdf(z),
  };

  /** JavaScript has no erf. This is 1/2 plus the normal density times the series z + z³/3 + z⁵/(3·5) + ... */
  function normalCdf(z) {
    if (Math.abs(z) > 8) return z > 0 ? 1 : 0;
    let sum = 0;
    for (let term = z, n = 3; Math.abs(term) > 1e-16 * Math.abs(sum); term *= (z * z) / n, n += 2) sum += term;
    return 0.5 + (sum * Math.exp((-z * z) / 2)) / Math.sqrt(2 * Math.PI);
  }

  function softmax(logits) {
    const largest = Math.max(...logits),
      powers = logits.map((z) => Math.exp(z - largest)),
      total = powers.reduce((a, b) => a + b);
    return powers.map((power) => power / total);
  }

  /** Layers for `forward`, from those that `in_bytes` in tools/lab_data/packing.py rounded. */
  const fromBytes = (layers) =>
    layers.map(({ steps, scale, bias }) => ({
      weight: steps.map((row, j) => new Float32Array(row).map((step) => step * scale[j])),
      bias,
    }));

  /** The outputs of every layer for the input `x`. A layer is `{ weight, bias }`, and the last has no activation. */
  function forward(layers, activation, x) {
    return layers.map(({ weight, bias }, l) => {
      const a = new Array(bias.length),
        f = activations[l < layers.length - 1 ? activation : "none"];
      for (let j = 0; j < a.length; j++) {
        let z = bias[j];
        for (let k = 0; k < x.length; k++) z += weight[j][k] * x[k];
        a[j] = f(z);
      }
      return (x = a);
    });
  }

  // Words

  /**
   * A text in the page's language, with its `{places}` filled in. All that a reader sees or hears comes from here.
   * Pass whole sentences as one double-quoted literal: that is how the texts to translate are found.
   */
  function say(english, places = {}) {
    const text = globalThis.TRANSLATED?.[english] || english;
    return text
      .replace(/{(\w+)}/g, (place, name) => places[name] ?? place)
      .replace(/(\p{sc=Han}) (?=\p{sc=Han})/gu, "$1"); // a place needs its spaces only for Latin letters or digits
  }

  /** A function from a key of the data to its label. A key without one, such as ReLU, is the same in any language. */
  const named = (labels) => (key) => labels[key] ?? key;

  /** Texts or elements with spaces between them, except after full-width punctuation, which has its own space. */
  function sentences(...content) {
    const parts = content.filter(Boolean),
      spaced = (part) => !/[。！？：]$/.test(part.textContent ?? part);
    return parts.map((part, i) => [i > 0 && spaced(parts[i - 1]) && " ", part]);
  }

  // Elements

  const SHAPES = ["svg", "g", "path", "circle", "rect"];

  /** An element, as in `el("p.lab-note", { title: "..." }, child, "text")`. The attributes may be left out. */
  function el(name, ...content) {
    const [tag, ...classes] = name.split(".").filter(Boolean);
    const node = SHAPES.includes(tag)
      ? document.createElementNS("http://www.w3.org/2000/svg", tag)
      : document.createElement(tag);
    if (classes.length) node.classList.add(...classes);
    const attributes = content[0]?.constructor === Object ? content.shift() : {};
    for (const [key, value] of Object.entries(attributes)) {
      if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
      else node.setAttribute(key, value);
    }
    return fill(node, ...content);
  }

  /** Replace a node's children. In a string, maths stands between dollar signs, and bold text between `**`. */
  function fill(node, ...content) {
    const withMaths = (text) => text.split("$").map((part, i) => (i % 2 ? maths(part) : part));
    const parts = (text) => text.split("**").flatMap((part, i) => (i % 2 ? el("strong", part) : withMaths(part)));
    const children = content.flat(Infinity).filter(Boolean);
    node.replaceChildren(...children.flatMap((child) => (typeof child === "string" ? parts(child) : child)));
    return node;
  }

  /** Letters in italics, `*w*` in bold, and scripts as in `w^(1)_21`. MathJax would be too slow during a drag. */
  function maths(source) {
    const tokens = /\*(.)\*|\^(\(.\)|\d)(?:_(\w+))?|_(\w+)|([a-zδηθσŷ])|./giu;
    const parts = [...source.matchAll(tokens)].map(([plain, bold, upper, under, lower, letter]) => {
      if (under) return el("span.lab-scripts", el("span", upper), el("span", under));
      if (upper || lower) return upper ? el("sup", upper) : el("sub", lower);
      return bold ? el("b", bold) : letter ? el("i", letter) : plain;
    });
    return el("span.lab-maths", parts);
  }

  const plain = (text) => text.replace(/[$*_]/g, "").replace("^", " ");

  // Controls. Each is a native one, and so works by mouse, touch and keyboard. Those with a value have `set`.

  const button = (text, onclick, kind = "") => el(`button.lab-button.${kind}`, { type: "button", onclick }, text);

  /** Without `autocomplete`, the browser's Back button restores an input's old value, and tells no script. */
  const input = (type, attributes) => el("input", { type, autocomplete: "off", ...attributes });

  /** A drop-down list, for more options than `choice` has room for. */
  const menu = (options, onchange, describe = String) =>
    el(
      "select",
      { autocomplete: "off", onchange },
      options.map((option) => el("option", { value: option }, describe(option))),
    );

  let groups = 0;

  /** Radio buttons for `options`, each shown as `describe(option)`. */
  function choice(label, options, onchange, describe = String) {
    const name = `lab-choice-${groups++}`;
    const inputs = options.map((option) => input("radio", { name, onchange: () => onchange(option) }));
    const labels = options.map((option, i) => el("label", inputs[i], el("span", describe(option))));
    const node = el("div.lab-choice", { role: "radiogroup", "aria-label": plain(label) });
    node.set = (value) => inputs.forEach((radio, i) => (radio.checked = options[i] === value));
    return fill(node, el("span.lab-caption", label), el("div", labels));
  }

  /** A choice that keeps `state[key]` up to date, and then calls `changed`. */
  function setting(label, options, state, key, changed, describe) {
    const node = choice(
      label,
      options,
      (option) => {
        state[key] = option;
        changed();
      },
      describe,
    );
    node.set(state[key]);
    return node;
  }

  /** A slider. Its range grows to hold any value that `set` is given. */
  function slider(label, { min, max, step, describe = number }, oninput) {
    const bar = input("range", { min, max, step, "aria-label": plain(label) });
    const text = el("span.lab-value", { "aria-hidden": true });
    const node = el("div.lab-slider", el("span", label), bar, text);
    onSlide(bar, oninput);
    node.set = (value) => {
      if (value < bar.min) bar.min = Math.floor(value);
      if (value > bar.max) bar.max = Math.ceil(value);
      bar.value = value;
      bar.setAttribute("aria-valuetext", (text.textContent = describe(value)));
    };
    return node;
  }

  /**
   * Report a range input's changes. A browser moves the knob as soon as a finger lands, even if the finger then scrolls
   * the page. So that change waits until the finger has moved sideways or tapped.
   */
  function onSlide(bar, oninput) {
    let touch = null;
    const on = (type, listener) => bar.addEventListener(type, listener, { passive: true });
    function release() {
      const value = touch?.value;
      touch = null;
      if (value !== undefined) oninput(value);
    }
    on("touchstart", ({ changedTouches: [finger] }) => {
      touch = { x: finger.clientX, y: finger.clientY, before: bar.value };
    });
    on("input", () => {
      if (!touch) return oninput(bar.valueAsNumber);
      touch.value = bar.valueAsNumber;
      bar.value = touch.before;
    });
    on("touchmove", ({ changedTouches: [finger] }) => {
      if (!touch || touch.scrolls) return;
      const [across, down] = [finger.clientX - touch.x, finger.clientY - touch.y].map(Math.abs);
      if (Math.max(across, down) < 8) return;
      if (across > down) release();
      else touch.scrolls = true;
    });
    const forget = () => setTimeout(() => (touch = null)); // later, because Firefox moves the knob once more
    on("touchend", () => (touch?.scrolls ? forget() : release()));
    on("touchcancel", forget);
  }

  /** A button that calls `begin`, and then `tick` again and again until that returns false. */
  function player(text, milliseconds, tick, begin = () => {}) {
    let timer = null;
    const node = button(text, () => (timer ? node.stop() : start()), "lab-player");
    const mute = (busy) => node.closest(".lab-live")?.querySelector(".lab-status").setAttribute("aria-busy", busy);
    function start() {
      begin();
      timer = setInterval(() => tick() || node.stop(), milliseconds);
      node.textContent = say("Pause");
      mute(true); // or a screen reader would read out every frame
    }
    node.stop = () => {
      clearInterval(timer);
      timer = null;
      node.textContent = text;
      mute(false);
    };
    return node;
  }

  /** A slider over the frames 0 to `last`, with a button that plays them. It keeps `state.frame` up to date. */
  function timeline(label, { last, milliseconds, describe }, state, changed) {
    const go = (frame) => {
      scrubber.set((state.frame = frame));
      changed();
      return frame < last;
    };
    const play = player(
      say("Play"),
      milliseconds,
      () => go(state.frame + 1),
      () => go(state.frame % last),
    );
    const scrubber = slider(label, { min: 0, max: last, step: 1, describe }, (frame) => {
      play.stop();
      go(frame);
    });
    play.classList.add("primary");
    scrubber.set(state.frame);
    return el("div.lab-timeline", play, scrubber);
  }

  const status = () => el("p.lab-status", { role: "status" });
  /** A titled box. Its `area` names it in the lab's grid, in lab.css. */
  const panel = (area, title, ...content) =>
    el("div.lab-panel", { style: `grid-area:${area}` }, el("p.lab-title", title), content);

  /** Follow a mouse, pen or finger from the moment that it goes down on `node`. */
  function drag(node, { start = () => {}, move }) {
    let pointer = null;
    node.addEventListener("pointerdown", (event) => {
      if (event.button !== 0 || !event.isPrimary) return;
      node.setPointerCapture((pointer = event.pointerId));
      start(event);
    });
    node.addEventListener("pointermove", (event) => event.pointerId === pointer && move(event));
    // `touch-action` alone lets a quick stroke count as a fling, and Chrome then swallows the next tap.
    node.addEventListener("touchstart", (event) => event.preventDefault(), { passive: false });
    node.addEventListener("lostpointercapture", () => (pointer = null));
  }

  const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

  // Plots

  const CLASS_COLOURS = [
    [20, 135, 205],
    [230, 159, 0],
  ];

  /**
   * From the back: a canvas, SVG shapes, HTML labels, and grips to drag. A plot with a `size` is a drawing that scales
   * with its box. One with `redraw` takes its size from lab.css, so its lines and markers are the same on any screen.
   */
  class Plot {
    constructor(label, { size, redraw }) {
      this.canvas = el("canvas");
      this.shapes = el("svg", { role: "img", "aria-label": label });
      this.area = el("div.lab-area", this.canvas, this.shapes);
      [this.ticks, this.labels] = range(2).map(() => el("div.lab-labels", { "aria-hidden": true }));
      this.frame = el("div.lab-frame", this.area, this.ticks, this.labels);
      this.node = el(`div.lab-plot.${size ? "" : "with-axes"}`, this.frame);
      this.resize(size ?? [300, 300]);
      if (size) this.frame.style.cssText = `aspect-ratio:${size.join("/")};--units:${size[0]}`;
      else
        new ResizeObserver(([{ contentRect: box }]) => {
          if (!box.width) return; // hidden, as on paper
          this.resize([box.width, box.height]);
          redraw();
        }).observe(this.area);
    }

    resize([width, height]) {
      Object.assign(this, { width, height });
      this.shapes.setAttribute("viewBox", `0 0 ${width} ${height}`);
    }

    /** Each axis is `{ range, label, ticks, describe }`. */
    axes(x, y) {
      [this.x, this.y] = [x.range, y.range];
      const mark = (axis, tick, point, side) => this.label(point, (axis.describe ?? number)(tick), `lab-tick.${side}`);
      const clear = (tick) => !y.label || this.pixel([0, tick])[1] > 20; // of the label, which is at the top
      fill(
        this.ticks,
        x.ticks?.map((tick) => mark(x, tick, [tick, this.y[0]], "below")),
        y.ticks?.filter(clear).map((tick) => mark(y, tick, [this.x[0], tick], "before")),
        x.label && this.label(this.point(0.5, 1), x.label, "across"),
        y.label && this.label(this.point(0, 0), y.label, "upright"),
      );
      return this;
    }

    pixel([x, y]) {
      const share = (value, [low, high]) => (value - low) / (high - low);
      return [share(x, this.x) * this.width, (1 - share(y, this.y)) * this.height];
    }

    /** The point at these shares of the way across and down. */
    point(across, down) {
      return [this.x[0] + across * (this.x[1] - this.x[0]), this.y[1] - down * (this.y[1] - this.y[0])];
    }

    under(event) {
      const box = this.area.getBoundingClientRect();
      return this.point((event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height);
    }

    inside([x, y]) {
      return [clamp(x, ...this.x), clamp(y, ...this.y)];
    }
    place([x, y]) {
      return `left:${percent(x / this.width, 3)};top:${percent(y / this.height, 3)}`;
    }
    text(pixel, content, kind = "") {
      return el(`span.lab-label.${kind}`, { style: this.place(pixel) }, content);
    }
    label(point, content, kind) {
      return this.text(this.pixel(point), content, kind);
    }
    draw(shapes, labels = []) {
      fill(this.shapes, shapes);
      fill(this.labels, labels);
    }
    coordinates(point) {
      return this.pixel(point)
        .map((value) => value.toFixed(1))
        .join(" ");
    }

    /** One shape through the points of each list. */
    lines(lists, kind) {
      const d = lists.map((points) => `M${points.map((point) => this.coordinates(point)).join("L")}`).join("");
      return el(`path.${kind}`, { d });
    }

    line(points, kind) {
      return this.lines([points], kind);
    }

    /** One shape with a marker at each point. */
    markers(points, shape, radius, kind) {
      const r = radius,
        outline = {
          circle: `m${-r} 0a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`,
          triangle: `m0 ${-1.3 * r}l${1.15 * r} ${2.1 * r}h${-2.3 * r}z`,
          square: `m${-0.9 * r} ${-0.9 * r}h${1.8 * r}v${1.8 * r}h${-1.8 * r}z`,
          diamond: `m0 ${-1.3 * r}l${1.3 * r} ${1.3 * r}l${-1.3 * r} ${1.3 * r}l${-1.3 * r} ${-1.3 * r}z`,
          down: `m0 ${1.3 * r}l${1.15 * r} ${-2.1 * r}h${-2.3 * r}z`,
          plus: `m${-r} 0h${2 * r}m${-r} ${-r}v${2 * r}`,
        }[shape];
      return el(`path.${kind}`, { d: points.map((point) => `M${this.coordinates(point)}${outline}`).join("") });
    }

    /** Points by class, as in the book's figures: blue circles for 0 and orange triangles for 1. */
    examples(points, classes, radius) {
      const kind = radius < 4 ? "lab-marker.small" : "lab-marker";
      return [
        ["circle", "blue"],
        ["triangle", "orange"],
      ].map(([shape, colour], c) =>
        this.markers(
          points.filter((_, i) => classes[i] === c),
          shape,
          radius,
          `${kind}.${colour}`,
        ),
      );
    }

    /** `f` at the points of a square grid, row by row from the top. */
    sample(f, side) {
      return range(side).map((r) => range(side).map((c) => f(this.point(c / (side - 1), r / (side - 1)))));
    }

    /** Colour the plane from a grid of samples: orange where they are positive, and blue elsewhere. */
    shade(grid, opacity) {
      paint(this.canvas, grid.flat(), grid.length, (value) => [...CLASS_COLOURS[value > 0 ? 1 : 0], opacity(value)]);
      this.canvas.style.scale = grid.length / (grid.length - 1); // puts the outer samples on the edges
    }

    /** The curve on which a grid of samples is zero, as one segment in each cell that it crosses. */
    zeros(grid, kind) {
      const cells = grid.length - 1,
        segments = [];
      for (const r of range(cells))
        for (const c of range(cells)) {
          const corners = [
            [r, c],
            [r, c + 1],
            [r + 1, c + 1],
            [r + 1, c],
          ];
          const crossings = corners.flatMap(([r0, c0], i) => {
            const [r1, c1] = corners[(i + 1) % 4],
              from = grid[r0][c0],
              to = grid[r1][c1],
              t = from / (from - to);
            return from > 0 === to > 0 ? [] : [this.point((c0 + t * (c1 - c0)) / cells, (r0 + t * (r1 - r0)) / cells)];
          });
          while (crossings.length) segments.push(crossings.splice(0, 2));
        }
      return this.lines(segments, kind);
    }

    /** A knob that calls `move(point)` as it is dragged, or pushed with the arrow keys. */
    grip(label, kind, move) {
      const node = el(`div.lab-grip.${kind}`, { tabindex: 0, role: "application", "aria-label": label, title: label });
      let at;
      drag(node, { move: (event) => move(this.inside(this.under(event))) });
      node.addEventListener("keydown", (event) => {
        if (!ARROWS[event.key]) return;
        event.preventDefault();
        event.stopPropagation(); // the book's theme would turn the page
        const [across, down] = ARROWS[event.key],
          stride = (this.x[1] - this.x[0]) / 40;
        move(this.inside([at[0] + across * stride, at[1] - down * stride]));
      });
      node.set = (point) => {
        node.hidden = !point;
        if (point) node.style.cssText = this.place(this.pixel((at = this.inside(point))));
      };
      this.frame.append(node);
      return node;
    }
  }

  /** Give a canvas one pixel for each value, in the `[red, green, blue, opacity]` that `colour` returns for it. */
  function paint(canvas, values, columns, colour) {
    const image = new ImageData(columns, values.length / columns);
    values.forEach((value, i) => {
      const [red, green, blue, opacity] = colour(value);
      image.data.set([red, green, blue, Math.round(255 * opacity)], 4 * i);
    });
    Object.assign(canvas, { width: image.width, height: image.height }).getContext("2d").putImageData(image, 0, 0);
  }

  /** The line of a unit `[w1, w2, b]`, with one grip that shifts it and an arrow along its weights that rotates it. */
  class UnitLine {
    constructor(plot, labels, colour, anchor, onchange) {
      Object.assign(this, { plot, colour, anchor });
      const through = (weights, [x1, x2]) => {
        this.anchor = [x1, x2];
        const [w1, w2] = weights.map((weight) => round(weight, 2));
        onchange([w1, w2, round(-w1 * x1 - w2 * x2, 2)]);
      };
      this.rotator = plot.grip(labels.rotate, `arrow.${colour}`, (point) => {
        const angle = Math.atan2(point[1] - this.foot[1], point[0] - this.foot[0]);
        through([this.norm * Math.cos(angle), this.norm * Math.sin(angle)], this.foot);
      });
      this.shifter = plot.grip(labels.shift, colour, (point) => through(this.unit.slice(0, 2), point));
    }

    /** The point of a unit's line that is nearest to `[x1, x2]`. */
    static nearest([w1, w2, b], [x1, x2]) {
      const steps = (w1 * x1 + w2 * x2 + b) / (w1 * w1 + w2 * w2);
      return [x1 - steps * w1, x2 - steps * w2];
    }

    /** The middle of the part of a unit's line that the plot shows, if it shows any. */
    middle([w1, w2, b]) {
      const { x, y } = this.plot;
      const crossings = [...x.map((x1) => [x1, -(w1 * x1 + b) / w2]), ...y.map((x2) => [-(w2 * x2 + b) / w1, x2])];
      const ends = crossings.filter((point) => this.shows(point, 1e-9));
      return ends.length ? [0, 1].map((k) => ends.reduce((sum, end) => sum + end[k], 0) / ends.length) : null;
    }

    shows(point, slack) {
      return this.plot.inside(point).every((value, k) => Math.abs(value - point[k]) <= slack);
    }

    /** Move the grips, and return the shapes. `shaded` colours the two sides by class. */
    shapes(unit, { shaded = false, kind = "lab-line" } = {}) {
      const { plot } = this,
        [w1, w2, b] = (this.unit = unit),
        span = plot.x[1] - plot.x[0];
      this.norm = Math.hypot(w1, w2);
      if (!this.norm) {
        [this.shifter, this.rotator].forEach((grip) => grip.set(null));
        const everywhere = [plot.point(0, 0), plot.point(0, 1), plot.point(1, 1), plot.point(1, 0)];
        return shaded ? [plot.line(everywhere, `lab-region.${b > 0 ? "orange" : "blue"}`)] : [];
      }
      // The grips stay near where the reader left them, but on the part of the line that is in view.
      const near = UnitLine.nearest(unit, plot.inside(this.anchor)),
        inView = this.shows(near, span / 100) ? near : this.middle(unit);
      this.foot = inView ?? near;
      const [u, v] = [w1 / this.norm, w2 / this.norm],
        far = 2 * span + Math.hypot(...this.foot),
        arrow = Math.max(0.16, 34 / plot.width) * span; // a finger must be able to tell the two grips apart
      const at = (out, along) => [this.foot[0] + out * u - along * v, this.foot[1] + out * v + along * u];
      this.shifter.set(this.foot); // if the line is out of view, this grip waits at the edge
      this.rotator.set(inView && at(arrow, 0));
      this.rotator.style.setProperty("--angle", `${-Math.atan2(v, u)}rad`);
      const side = (out, colour) =>
        plot.line([at(0, -far), at(0, far), at(out, far), at(out, -far)], `lab-region.${colour}`);
      return [
        shaded && [side(-far, "blue"), side(far, "orange")],
        plot.line([at(0, -far), at(0, far)], `${kind}.${this.colour}`),
        inView && plot.line([this.foot, plot.inside(at(0.95 * arrow, 0))], `lab-line.${this.colour}`),
      ];
    }

    /** A label for the plot, if the last call of `shapes` had no line to show. */
    get absence() {
      if (this.norm && this.middle(this.unit)) return null;
      return el(
        `span.${this.colour}`,
        this.norm ? say("The line is outside the plot.") : say("Both weights are 0: no line."),
      );
    }
  }

  /** Build the lab called `name` wherever the page has a place for it. Its still picture stays, for printing. */
  function define(name, build) {
    for (const place of document.querySelectorAll(`.lab[data-lab="${name}"]`)) {
      place.append(el("div.lab-live", { id: `${name}-lab` }, build(data[name])));
      // In the book, a keyboard would otherwise have to pass every link and button above the lab.
      const link = el("a", { href: `#${name}-lab` }, say("Skip to the lab"));
      document.querySelector(".skip-link")?.after(el("div.skip-link.d-print-none", link));
    }
  }

  return {
    data,
    unpack,
    define,
    range,
    clamp,
    round,
    number,
    percent,
    say,
    named,
    sentences,
    activations,
    softmax,
    fromBytes,
    forward,
    el,
    fill,
    input,
    button,
    menu,
    choice,
    setting,
    slider,
    player,
    timeline,
    status,
    panel,
    drag,
    ARROWS,
    Plot,
    UnitLine,
    paint,
  };
})();
