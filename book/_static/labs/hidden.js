// Chapter 2: a 2-2-1 network on XOR, seen in the input space and in the hidden space.

"use strict";

Lab.define("hidden", ({ corners, targets, networks }) => {
  const { el, fill, range, say, sentences } = Lab;
  const COLOURS = ["green", "purple", "ink"],
    INPUTS = [-0.6, 1.6];
  // `stage` moves the right panel from the input (0) through the weighted sums (1) to the activations (2).
  // `window` is the range of both its axes at the last stage.
  const state = {};

  const layer = (units) => ({ weight: units.map((unit) => unit.slice(0, 2)), bias: units.map((unit) => unit[2]) });
  const run = (x, f = state.activation) =>
    Lab.forward([layer(state.units.slice(0, 2)), layer(state.units.slice(2))], f, x);
  const mix = (from, to, share) => from.map((value, i) => value + share * (to[i] - value));

  function moved(x) {
    const z = run(x, "none")[0];
    return state.stage < 1 ? mix(x, z, state.stage) : mix(z, run(x)[0], state.stage - 1);
  }

  function around(points) {
    const low = Math.floor(Math.min(0, ...points.flat())),
      high = Math.ceil(Math.max(1, ...points.flat()));
    return [low - 0.15 * (high - low), high + 0.15 * (high - low)];
  }

  /** A range that holds the activations and the output unit's line, unless that would make the grid too small. */
  function fittedWindow() {
    const bounded = { step: [-0.4, 1.4], sigmoid: [-0.2, 1.2], tanh: [-1.4, 1.4] }[state.activation];
    const [low, high] = bounded ?? around(corners.map((x) => run(x)[0]));
    const point = Lab.UnitLine.nearest(state.units[2], [(low + high) / 2, (low + high) / 2]);
    const [least, most] = [Math.min(low, ...point), Math.max(high, ...point)],
      margin = 0.12 * (most - least);
    if (!(most - least < 5 * (high - low))) return [low, high];
    return [Math.min(low, ...point.map((v) => v - margin)), Math.max(high, ...point.map((v) => v + margin))];
  }

  function hiddenRange() {
    const sums = around(corners.map((x) => run(x, "none")[0]));
    return state.stage < 1 ? mix(INPUTS, sums, state.stage) : mix(sums, state.window, state.stage - 1);
  }

  /** Whether two segments share a point, in which case no line has one on each side. */
  function touch([p, q], [r, s]) {
    const turn = (a, b, c) => Math.sign(Lab.round((b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0]), 12));
    const reaches = (a, b, c, d) => [0, 1].every((k) => Math.max(a[k], b[k]) >= Math.min(c[k], d[k]) - 1e-9);
    return (
      turn(p, q, r) * turn(p, q, s) <= 0 &&
      turn(r, s, p) * turn(r, s, q) <= 0 &&
      reaches(p, q, r, s) &&
      reaches(r, s, p, q)
    );
  }

  const ofClass = (points, c) => points.filter((_, i) => targets[i] === c);

  function gridLines(plot, move) {
    const along = range(49).map((i) => i / 48);
    const lines = range(9).flatMap((k) => [along.map((t) => [t, k / 8]), along.map((t) => [k / 8, t])]);
    // A step tears the grid, so its pieces must not be joined.
    const torn = state.activation === "step" && state.stage > 1 && plot === hidden;
    const pieces = (line) =>
      line
        .slice(1)
        .map((x, i) => [line[i], x])
        .filter(([from, to]) => String(run(from)[0]) === String(run(to)[0]));
    return plot.lines(
      (torn ? lines.flatMap(pieces) : lines).map((line) => line.map(move)),
      "lab-grid",
    );
  }

  /** The four examples at these points, with a ring around those whose numbers are in `wrong`. */
  function examples(plot, points, wrong) {
    const radius = Math.min(8.5, plot.width / 24),
      ringed = wrong.map((i) => points[i]);
    return [plot.markers(ringed, "circle", 1.9 * radius, "lab-line.red"), plot.examples(points, targets, radius)];
  }

  function drawInputs(wrong) {
    const scores = inputs.sample((x) => run(x)[1][0] - 1e-9, state.activation === "step" ? 161 : 81);
    inputs.shade(scores, () => 0.17);
    inputs.draw(
      [
        gridLines(inputs, (x) => x),
        state.activation !== "step" && inputs.zeros(scores, "lab-line.thin.ink"), // steps turn only on the units' lines
        [0, 1].map((j) => lines[j].shapes(state.units[j], { kind: "lab-line.dashed" })),
        examples(inputs, corners, wrong),
      ],
      el("div.lab-absent", lines[0].absence, lines[1].absence),
    );
  }

  function drawHidden(wrong) {
    const [low, high] = hiddenRange(),
      letter = "xza"[Math.round(state.stage)],
      arrived = state.stage === 2;
    const every = Math.ceil((high - low) / 5),
      first = Math.ceil(low / every) * every;
    const ticks = range(7)
      .map((i) => first + i * every)
      .filter((tick) => tick <= high);
    const axis = (j) => ({ range: [low, high], ticks, label: el(`span.${COLOURS[j]}`, `$${letter}_${j + 1}$`) });
    hidden.axes(axis(0), axis(1));
    const points = corners.map(moved),
      output = lines[2].shapes(arrived ? state.units[2] : [0, 0, 0], { shaded: arrived });
    hidden.draw(
      [
        gridLines(hidden, moved),
        output,
        hidden.line(ofClass(points, 0), "lab-line.blue"),
        hidden.line(ofClass(points, 1), "lab-line.dashed.orange"),
        examples(hidden, points, arrived ? wrong : []),
      ],
      el("div.lab-absent", arrived && lines[2].absence),
    );
  }

  function explanation(wrong) {
    const points = corners.map(moved),
      meet = touch(ofClass(points, 0), ofClass(points, 1));
    if (state.stage < 2) {
      const byStage = meet
        ? [
            say("**At the input,** the blue and orange segments meet, so no line can separate the classes."),
            say(
              "**Before the activation function,** the blue and orange segments meet, so no line can separate the classes.",
            ),
            say(
              "**With part of the activation function,** the blue and orange segments meet, so no line can separate the classes.",
            ),
          ]
        : [
            say("**At the input,** the blue and orange segments do not meet, so a line can separate the classes."),
            say(
              "**Before the activation function,** the blue and orange segments do not meet, so a line can separate the classes.",
            ),
            say(
              "**With part of the activation function,** the blue and orange segments do not meet, so a line can separate the classes.",
            ),
          ];
      return byStage[Math.ceil(state.stage)];
    }
    if (!wrong.length)
      return sentences(
        el("strong.green", say("XOR is solved.")),
        say("In the hidden space, the output unit's line separates the classes."),
      );
    return sentences(
      el("strong", say("Correct on {correct} of 4 examples.", { correct: 4 - wrong.length })),
      meet
        ? say("In the hidden space, the blue and orange segments meet, so no line can separate the classes.")
        : say("In the hidden space, the blue and orange segments do not meet, so a line can separate the classes."),
    );
  }

  function draw() {
    const wrong = range(4).filter((i) => Lab.activations.step(run(corners[i])[1][0]) !== targets[i]);
    drawInputs(wrong);
    drawHidden(wrong);
    sliders.forEach((three, j) => three.forEach((slider, k) => slider.set(state.units[j][k])));
    activation.set(state.activation);
    stage.set(state.stage);
    fill(status, explanation(wrong));
  }

  function change(changes, { keepWindow = false } = {}) {
    Object.assign(state, { stage: 2 }, changes);
    if (!keepWindow) state.window = fittedWindow();
    draw();
  }

  const setUnit = (j, unit, options) => change({ units: state.units.with(j, unit) }, options);

  const inputs = new Lab.Plot(say("The input space, with a dashed line for each hidden unit"), { redraw: draw });
  const hidden = new Lab.Plot(say("The hidden space, with the moved grid and the output unit's line"), {
    redraw: draw,
  });
  inputs.axes(...["$x_1$", "$x_2$"].map((label) => ({ range: INPUTS, ticks: [0, 1], label })));
  const grips = [
      ...[1, 2].map((unit) => ({
        rotate: say("Rotate hidden unit {unit}", { unit }),
        shift: say("Shift hidden unit {unit}", { unit }),
      })),
      { rotate: say("Rotate the output unit"), shift: say("Shift the output unit") },
    ],
    anchors = [
      [0.5, -0.35],
      [-0.35, 0.5],
      [0.9, 0],
    ];
  // A window that followed the output unit's line would move under the hand that drags it.
  const lines = [inputs, inputs, hidden].map(
    (plot, j) =>
      new Lab.UnitLine(plot, grips[j], COLOURS[j], anchors[j], (unit) => setUnit(j, unit, { keepWindow: j === 2 })),
  );

  const sliders = [
    [1, 1],
    [1, 2],
    [2, 1],
  ].map(([l, row], j) =>
    [`$w^(${l})_${row}1$`, `$w^(${l})_${row}2$`, `$b^(${l})_${row}$`].map((name, k) =>
      Lab.slider(name, { min: -4, max: 4, step: 0.1 }, (value) => setUnit(j, state.units[j].with(k, value))),
    ),
  );
  const choose = (name) => change({ activation: name });
  const activation = Lab.choice(
    say("Activation function"),
    ["none", "step", "sigmoid", "tanh", "ReLU", "ELU"],
    choose,
    Lab.named({ none: say("none"), step: say("step") }),
  );
  const describe = (value) => [say("input"), say("sums"), say("activations")][Math.round(value)];
  const stage = Lab.slider(say("Stage"), { min: 0, max: 2, step: 0.05, describe }, (value) => change({ stage: value }));
  stage.classList.add("worded");
  const load = (text, name) =>
    Lab.button(text, () => {
      lines.forEach((line, j) => (line.anchor = anchors[j]));
      change(structuredClone(networks[name]));
    });
  const status = Lab.status();

  change(structuredClone(networks.start));
  return [
    el("div.lab-row", activation),
    el(
      "div.lab-panels",
      Lab.panel("inputs", say("Input space"), inputs.node),
      Lab.panel("hidden", say("Hidden space"), hidden.node),
    ),
    stage,
    status,
    el(
      "div.lab-units",
      [...[1, 2].map((unit) => say("Hidden unit {unit}", { unit })), say("Output unit")].map((title, j) =>
        el(`div.lab-parameters.${COLOURS[j]}`, el("span.lab-caption", title), sliders[j]),
      ),
    ),
    el(
      "div.lab-row",
      load(say("Reset"), "start"),
      load(say("Step network"), "step"),
      load(say("Tanh network"), "tanh"),
    ),
  ];
});
