// Chapter 7: draw a digit, and see how a 784-512-256-10 network classifies it.

"use strict";

Lab.define("digits", ({ layers, images, labels, drawn }) => {
  const { el, fill, range, say, sentences } = Lab;
  // Lengths are in pixels of the 28 by 28 image, on the pad too. MNIST fits a digit into a box of 20.
  const SIDE = 28,
    BOX = 20,
    PEN = 2.4;
  const network = Lab.fromBytes(layers);
  const state = { strokes: [], example: 0, showsExample: true, prepared: true, pen: [14, 6], down: false };

  /** The image of some strokes. A pixel's ink is about the share of it that the pen covered. */
  function rasterize(strokes) {
    const image = new Float32Array(SIDE * SIDE),
      reach = PEN / 2 + 0.5;
    const near = (a, b) =>
      range(SIDE).filter((i) => i + 0.5 > Math.min(a, b) - reach && i + 0.5 < Math.max(a, b) + reach);
    for (const stroke of strokes)
      stroke.forEach(([x1, y1], i) => {
        const [x0, y0] = stroke[Math.max(i - 1, 0)],
          dx = x1 - x0,
          dy = y1 - y0;
        for (const row of near(y0, y1))
          for (const column of near(x0, x1)) {
            const x = column + 0.5 - x0,
              y = row + 0.5 - y0,
              t = Lab.clamp((x * dx + y * dy) / (dx * dx + dy * dy || 1), 0, 1);
            const ink = Lab.clamp(reach - Math.hypot(x - t * dx, y - t * dy), 0, 1);
            image[SIDE * row + column] = Math.max(image[SIDE * row + column], ink);
          }
      });
    return image;
  }

  /** Scale the strokes to fit MNIST's box, and put their centre of mass where MNIST's is, on pixel (14, 14). */
  function prepare(strokes) {
    const move = (f) => (strokes = strokes.map((stroke) => stroke.map((point) => point.map(f))));
    const extremes = (pick) =>
      [0, 1].map((k) =>
        strokes
          .flat()
          .map((point) => point[k])
          .reduce((a, b) => pick(a, b)),
      );
    const low = extremes(Math.min),
      high = extremes(Math.max);
    const scale = (BOX - PEN) / Math.max(high[0] - low[0], high[1] - low[1], 1);
    const image = rasterize(move((value, k) => SIDE / 2 + scale * (value - (low[k] + high[k]) / 2)));
    const total = (weight) => image.reduce((sum, ink, i) => sum + ink * weight(i), 0);
    const centre = [(i) => i % SIDE, (i) => Math.floor(i / SIDE)].map((place) => total(place) / total(() => 1));
    return move((value, k) => value + SIDE / 2 - centre[k]);
  }

  function input() {
    if (state.showsExample) return [...images[state.example]].map((byte) => byte / 255);
    const strokes = state.prepared && state.strokes.length ? prepare(state.strokes) : state.strokes;
    return [...rasterize(strokes)].map((ink) => Math.round(255 * ink) / 255);
  }

  function draw() {
    const x = input(),
      blank = !x.some(Boolean),
      outputs = Lab.forward(network, "ReLU", x),
      p = Lab.softmax(outputs[2]);
    const [best, second] = range(10).sort((a, b) => p[b] - p[a]);
    pad.draw(
      [
        pad.lines(
          state.strokes.map((stroke) => [stroke[0], ...stroke].map(upward)),
          "lab-ink",
        ),
        pad.markers([upward(state.pen)], "circle", 7, `lab-pen.${state.down ? "down" : ""}`),
      ],
      state.strokes.length ? [] : pad.label([14, 14], say("Draw a digit here"), "lab-tick"),
    );
    Lab.paint(picture, x, SIDE, (ink) => [0, 0, 0, ink]);
    hidden.forEach(({ canvas, count }, l) => {
      const a = outputs[l].map((value) => (blank ? 0 : value)),
        peak = Math.max(...a) || 1;
      Lab.paint(canvas, a, 32, (value) => [0, 158, 115, Math.sqrt(value / peak)]);
      fill(count, say("{active} of {units} active", { active: a.filter(Boolean).length, units: a.length }));
    });
    fill(
      bars,
      p.map((share, digit) =>
        el(
          `div.${!blank && digit === best ? "orange" : "grey"}`,
          { "data-probability": share },
          el("span.lab-value", !blank && share >= 0.015 && Lab.percent(share)),
          el("span.lab-bar", { style: `--share:${blank ? 0 : share}` }),
          el("span", String(digit)),
        ),
      ),
    );
    if (blank) return fill(status, say("Draw a digit to see the network's prediction."));
    const guess = (digit) => ({ digit, probability: p[digit].toFixed(2) });
    fill(
      status,
      sentences(
        state.showsExample &&
          say("Test image {image}, with label {label}.", { image: state.example + 1, label: labels[state.example] }),
        say("**The prediction is {digit},** with probability {probability}.", guess(best)),
        say("The next most likely digit is {digit}, with {probability}.", guess(second)),
      ),
    );
  }

  const upward = ([x, y]) => [x, SIDE - y]; // rows count down, and a plot's axis counts up

  let pending = 0;
  function change(changes) {
    Object.assign(state, changes);
    // A fast pen reports more often than the screen is redrawn.
    pending ||= requestAnimationFrame(() => {
      pending = 0;
      draw();
    });
  }

  function begin(point, down) {
    change({ strokes: [...state.strokes, [point]], pen: point, showsExample: false, down });
  }

  function press(event) {
    const arrow = Lab.ARROWS[event.key];
    if (arrow) {
      change({ pen: state.pen.map((value, k) => Lab.clamp(value + 2 * arrow[k], 2, SIDE - 2)) });
      if (state.down) state.strokes.at(-1).push(state.pen);
    } else if (event.key === " " || event.key === "Enter") {
      if (state.down) change({ down: false });
      else begin(state.pen, true);
    } else if (event.key === "Backspace" || event.key === "Delete") {
      clear();
    } else return;
    event.preventDefault();
    event.stopPropagation(); // the book's theme would turn the page
  }

  const clear = () => change({ strokes: [], showsExample: false, down: false });
  const undo = () => change({ strokes: state.strokes.slice(0, -1), down: false });
  const nextExample = () =>
    change({ strokes: [], showsExample: true, down: false, example: (state.example + 1) % images.length });

  const keys = say("Arrow keys move the pen, and Space starts or ends a stroke.");
  const pad = new Lab.Plot(say("Your drawing"), { size: [280, 280] });
  pad.axes({ range: [0, SIDE] }, { range: [0, SIDE] });
  const paper = el(
    "div.lab-pad",
    { tabindex: 0, role: "application", "aria-label": say("Drawing pad. {keys}", { keys }), onkeydown: press },
    pad.node,
  );
  const under = (event) => upward(pad.inside(pad.under(event)));
  Lab.drag(paper, {
    start: (event) => begin(under(event), false),
    move: (event) => {
      state.strokes.at(-1)?.push(under(event));
      change({});
    },
  });

  const picture = el("canvas.lab-pixels.lab-digit", { role: "img", "aria-label": say("The network's input") });
  const hidden = [1, 2].map((l) => ({
    canvas: el("canvas.lab-pixels", { role: "img", "aria-label": say("Hidden layer {layer}", { layer: l }) }),
    count: el("span.lab-note"),
  }));
  const bars = el("div.lab-bars", { "aria-hidden": true }),
    status = Lab.status();

  draw();
  return [
    el(
      "div.lab-panels",
      Lab.panel("pad", say("Your drawing"), paper),
      el(
        "div.lab-row",
        Lab.button(say("Clear"), clear, "primary"),
        Lab.button(say("Undo"), undo),
        Lab.button(say("Test image"), nextExample),
        Lab.setting(say("Preprocessing"), [true, false], state, "prepared", draw, (prepared) =>
          prepared ? say("centred and scaled") : say("left as drawn"),
        ),
      ),
      Lab.panel("bars", say("Probabilities $*p*$"), bars),
      Lab.panel("input", say("Input $*x*$"), picture),
      Lab.panel(
        "hidden",
        say("Hidden layers"),
        hidden.map(({ canvas, count }) => [canvas, count]),
      ),
    ),
    status,
    el("p.lab-note.lab-keys", keys),
    el(
      "p.lab-note",
      say(
        "MNIST has few 1s with an extra stroke at the top. So this network was also trained on {drawn} such 1s and the same number of 7s, all drawn by a program.",
        { drawn: drawn.toLocaleString("en-GB") },
      ),
    ),
  ];
});
