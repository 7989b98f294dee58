// Chapter 3: the worked example, one equation at a time. The names are those of tools/lab_data/backprop.py.

"use strict";

Lab.define("backprop", ({ choices, lr, runs }) => {
  const { el, fill, say } = Lab;
  const state = { x1: 2, w2_11: 3, y: 3, update: 0, step: 0 };

  // Each step computes `name` by `formula`, in which a name stands in braces.
  const step = (name, formula, why) => ({
    name,
    formula,
    why,
    inputs: [...formula.matchAll(/{(\w+)}/g)].map((m) => m[1]),
  });
  const hiddenUnit = (j) => [
    step(
      `z1_${j}`,
      `{w1_${j}1} · {x1} + {w1_${j}2} · {x2} + {b1_${j}}`,
      say("The pre-activation of hidden unit {unit} adds its weighted inputs and its bias.", { unit: j }),
    ),
    step(`a1_${j}`, `σ({z1_${j}})`, say("The activation is the sigmoid of the pre-activation.")),
  ];
  const hiddenError = (j) => [
    step(`s1_${j}`, `{a1_${j}} · (1 − {a1_${j}})`, say("The sigmoid's derivative comes from the stored activation.")),
    step(
      `d1_${j}`,
      `{d2_1} · {w2_1${j}} · {s1_${j}}`,
      say("Equation (2): the next layer's error, times the weight, times the sigmoid's derivative."),
    ),
  ];
  const gradients = (l, j, inputs) => [
    ...inputs.map((input, k) =>
      step(
        `gw${l}_${j}${k + 1}`,
        `{d${l}_${j}} · {${input}}`,
        say("Equation (3): the unit's error times the weight's input."),
      ),
    ),
    step(`gb${l}_${j}`, `{d${l}_${j}}`, say("Equation (4): the gradient for a bias is its unit's error.")),
  ];
  const PASSES = {
    forward: [
      ...hiddenUnit(1),
      ...hiddenUnit(2),
      step(
        "yhat",
        "{w2_11} · {a1_1} + {w2_12} · {a1_2} + {b2_1}",
        say("The output unit has no activation function, so its sum is the prediction."),
      ),
      step("loss", "½ ({yhat} − {y})^2", say("The squared loss compares the prediction with the target.")),
    ],
    backward: [
      step("d2_1", "{yhat} − {y}", say("Equation (1): the output unit's error is prediction minus target.")),
      ...hiddenError(1),
      ...hiddenError(2),
    ],
    gradient: [
      ...gradients(2, 1, ["a1_1", "a1_2"]),
      ...gradients(1, 1, ["x1", "x2"]),
      ...gradients(1, 2, ["x1", "x2"]),
    ],
  };
  const CAPTIONS = { forward: say("Forward pass"), backward: say("Backward pass"), gradient: say("Gradient") };
  const OPENINGS = { forward: say("Forward pass."), backward: say("Backward pass."), gradient: say("Gradient.") };
  const STEPS = Object.entries(PASSES).flatMap(([pass, steps]) => steps.map((one) => ({ ...one, pass })));

  const run = () =>
    runs[
      Object.keys(choices)
        .map((key) => state[key])
        .join()
    ];
  const value = (name) => Lab.number(run()[state.update][name], 4);
  const stepOf = (name) => STEPS.findIndex((one) => one.name === name);
  const known = (name) => stepOf(name) <= state.step;
  const colour = (name) => (stepOf(name) < 0 ? "ink" : STEPS[stepOf(name)].pass === "forward" ? "blue" : "red");

  function symbol(name) {
    if (name[0] === "g") return `∂ℓ/∂${symbol(name.slice(1))}`;
    const [, letter, layer, unit] = name.match(/^(\w)(\d)_(\d+)$/) ?? [];
    if (letter === "s") return `σ′(z^(${layer})_${unit})`;
    if (letter) return `${letter === "d" ? "δ" : letter}^(${layer})_${unit}`;
    return { x1: "x_1", x2: "x_2", yhat: "ŷ", loss: "ℓ", y: "y" }[name];
  }

  /** How a number is shown everywhere: in its pass's colour, and highlighted if this step reads or writes it. */
  function token(name, text) {
    const now = STEPS[state.step],
      role = name === now.name ? "result" : now.inputs.includes(name) ? "lit" : "";
    return el(`span.lab-token.${colour(name)}.${role}`, { "data-name": name }, text);
  }

  // The diagram, in units from its top left corner.
  const ROWS = [92, 228],
    INPUT = 24,
    HIDDEN = 208,
    OUTPUT = [366, 160];
  const LINKS = {
    w1_11: { from: [INPUT, ROWS[0]], to: [HIDDEN - 22, ROWS[0]], label: 0.46 },
    w1_12: { from: [INPUT, ROWS[1]], to: [HIDDEN - 22, ROWS[0]], label: 0.67 },
    w1_21: { from: [INPUT, ROWS[0]], to: [HIDDEN - 22, ROWS[1]], label: 0.67 },
    w1_22: { from: [INPUT, ROWS[1]], to: [HIDDEN - 22, ROWS[1]], label: 0.46 },
    w2_11: { from: [HIDDEN + 22, ROWS[0]], to: OUTPUT, label: 0.44 },
    w2_12: { from: [HIDDEN + 22, ROWS[1]], to: OUTPUT, label: 0.44 },
  };

  function drawNetwork() {
    const now = STEPS[state.step],
      at = (place, kind, ...content) => diagram.text(place, content, kind);
    const bare = (name) => token(name, known(name) ? value(name) : "?");
    const named = (letter, name) => known(name) && el("span", `$${letter}$ `, token(name, value(name)));
    const gradient = (name) => known(`g${name}`) && bare(`g${name}`);
    const bias = (unit) => [named("b", `b${unit}`), gradient(`b${unit}`)];
    const shapes = [],
      labels = [];
    for (const [name, { from, to, label }] of Object.entries(LINKS)) {
      const active = now.inputs.includes(name) || now.name === `g${name}`;
      shapes.push(el(`path.lab-line.${active ? `thick.${colour(now.name)}` : "thin.grey"}`, { d: `M${from}L${to}` }));
      const place = from.map((start, k) => start + label * (to[k] - start));
      labels.push(at(place, "lab-chip", bare(name), gradient(name)));
    }
    ROWS.forEach((y, i) => {
      const j = i + 1,
        outward = i ? 1 : -1,
        notes = [bias(`1_${j}`), named("σ′", `s1_${j}`), named("δ", `d1_${j}`)];
      labels.push(
        at([INPUT, y], "lab-node.grey", bare(`x${j}`)),
        at([INPUT, y + 34 * outward], "", `$x_${j}$`),
        at(
          [HIDDEN, y],
          "lab-node.wide.green",
          ["z", "a"].map((letter) => el("span", `$${letter}$ `, bare(`${letter}1_${j}`))),
        ),
        notes.map((note, n) => at([HIDDEN, y + (41 + 19 * n) * outward], "", note)),
      );
    });
    const [x, y] = OUTPUT;
    labels.push(
      at(OUTPUT, "lab-node.output.orange", "$ŷ$", bare("yhat")),
      at([x, y - 68], "", named("y", "y")),
      at([x, y - 49], "", named("ℓ", "loss")),
      at([x, y + 68], "lab-chip.bias", bias("2_1")),
      at([x, y + 102], "", named("δ", "d2_1")),
    );
    diagram.draw(shapes, labels);
  }

  function drawEquation() {
    const { name, formula, why, pass } = STEPS[state.step];
    const side = (write) =>
      formula
        .split(/[{}]/)
        .map((part, i, parts) => (i % 2 ? token(part, `$${write(part, parts[i - 1])}$`) : `$${part}$`));
    const bracketed = (part, before) =>
      value(part)[0] === "−" && before.endsWith(" ") ? `(${value(part)})` : value(part);
    fill(
      status,
      Lab.sentences(el(`strong.${colour(name)}`, OPENINGS[pass]), why),
      el(
        "span.lab-equation",
        el("span", token(name, `$${symbol(name)}$`)),
        el("span", "$ = $", side(symbol)),
        el("span"),
        el("span", "$ = $", side(bracketed)),
        el("span"),
        el("span", "$ = $", token(name, `$${value(name)}$`)),
      ),
    );
  }

  function draw() {
    drawNetwork();
    drawEquation();
    STEPS.forEach(({ name }, i) => {
      fill(entries[i], `$${symbol(name)}$`, known(name) ? token(name, value(name)) : el("span.lab-token.grey", "?"));
      entries[i].setAttribute("aria-current", i === state.step);
    });
    scrubber.set(state.step);
    back.setAttribute("aria-disabled", state.step === 0);
    next.setAttribute("aria-disabled", state.step === STEPS.length - 1);
    update.setAttribute("aria-disabled", state.update === run().length - 1);
    const made =
      state.update === 1
        ? say("All numbers are after 1\u00a0update.")
        : say("All numbers are after {updates}\u00a0updates.", { updates: state.update });
    const losses = { before: Lab.number(run()[0].loss, 4), now: value("loss") };
    fill(progress, state.update > 0 && Lab.sentences(made, say("The loss was {before} and is {now}.", losses)));
  }

  function go(to) {
    state.step = Lab.clamp(to, 0, STEPS.length - 1);
    draw();
  }

  function setUpdate(count) {
    state.update = Math.min(count, run().length - 1);
    draw();
  }

  const diagram = new Lab.Plot(say("The 2-2-1 network"), { size: [404, 320] });
  diagram.node.classList.add("lab-diagram");
  const entries = STEPS.map((_, i) => el("button.lab-entry", { type: "button", tabindex: -1, onclick: () => go(i) }));
  const status = Lab.status(),
    progress = el("span.lab-note");
  const describe = (i) => say("{step} of {steps}", { step: i + 1, steps: STEPS.length });
  const scrubber = Lab.slider(say("Step number"), { min: 0, max: STEPS.length - 1, step: 1, describe }, go);
  const back = Lab.button(say("Back"), () => go(state.step - 1)),
    next = Lab.button(say("Next"), () => go(state.step + 1), "primary");
  const update = Lab.button(say("Update with $η = {lr}$", { lr }), () => setUpdate(state.update + 1));
  const undo = Lab.button(say("Undo updates"), () => setUpdate(0));
  const captions = { x1: say("Input $x_1$"), w2_11: say("Weight $w^(2)_11$"), y: say("Target $y$") };
  const settings = Object.entries(captions).map(([key, caption]) =>
    Lab.setting(
      caption,
      choices[key],
      state,
      key,
      () => setUpdate(0),
      (v) => Lab.number(v),
    ),
  );
  const results = Object.keys(PASSES).map((pass) =>
    el(
      "div",
      el("span.lab-caption", CAPTIONS[pass]),
      el(
        "div",
        entries.filter((_, i) => STEPS[i].pass === pass),
      ),
    ),
  );

  draw();
  return [
    el("div.lab-row", settings),
    el(
      "div.lab-panels",
      el(
        "div.lab-stack",
        diagram.node,
        status,
        el("div.lab-timeline", back, next, scrubber),
        el("div.lab-row", update, undo, progress),
      ),
      el("div.lab-results", results),
    ),
  ];
});
