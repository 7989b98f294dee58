// Chapter 6: a 2-width-2 network during training, for each dataset, width, activation function and learning rate.

"use strict";

Lab.define("playground", ({ widths, activations, rates, epochs, sets }) => {
  const { el, fill, range, say } = Lab;
  const state = { set: "rings", width: 5, activation: "ELU", rate: 0.01, frame: epochs.length - 1 };
  const PLANE = [-6, 6];

  const run = (part) => sets[state.set].runs[`${state.width},${state.activation}`][part][rates.indexOf(state.rate)];

  /** The layers, from a vector of parameters in PyTorch's order. */
  function layers() {
    const rest = [...run("weights")[state.frame]];
    return [
      [state.width, 2],
      [2, state.width],
    ].map(([units, inputs]) => ({
      weight: range(units).map(() => rest.splice(0, inputs)),
      bias: rest.splice(0, units),
    }));
  }

  function drawBoundary(network) {
    const { train } = sets[state.set];
    const gaps = plane.sample((x) => {
      const logits = Lab.forward(network, state.activation, x)[1];
      return logits[1] - logits[0];
    }, 73);
    plane.shade(gaps, (z) => 0.24 * Math.abs(Math.tanh(z / 2))); // the gap between the two probabilities
    plane.draw([
      plane.examples(
        train,
        train.map((row) => row[2]),
        plane.width / 125,
      ),
      plane.zeros(gaps, "lab-line.ink"),
    ]);
  }

  /**
   * A unit's colour shows what it adds to the logit of class 1 minus that of class 0, compared with its mean over the
   * training set. A dead unit, whose activation is 0 for the whole training set, is blank. Returns how many are dead.
   */
  function drawUnits(network) {
    const [hidden, { weight }] = network,
      activate = (x) => Lab.forward(network, state.activation, x)[0];
    const grid = plane.sample(activate, 25),
      seen = sets[state.set].train.map((example) => activate([example[0], example[1]]));
    const dead = range(state.width).filter((j) => state.activation === "ReLU" && seen.every((a) => a[j] === 0));
    units.dataset.width = state.width;
    fill(
      units,
      range(state.width).map((j) => {
        const mean = seen.reduce((total, a) => total + a[j], 0) / seen.length,
          outgoing = dead.includes(j) ? 0 : weight[1][j] - weight[0][j];
        const tile = tiles[j],
          [w1, w2] = hidden.weight[j];
        tile.shade(
          grid.map((row) => row.map((a) => outgoing * (a[j] - mean))),
          (effect) => 0.8 * Math.abs(Math.tanh(effect / 5)),
        );
        const sums = tile.sample(([x1, x2]) => w1 * x1 + w2 * x2 + hidden.bias[j], 2);
        if (dead.includes(j)) tile.draw([], tile.label([0, 0], say("dead"), "lab-tick"));
        else tile.draw(tile.zeros(sums, "lab-line.hair.ink"));
        return tile.node;
      }),
    );
    return dead.length;
  }

  function drawCurves() {
    // The axis is stretched by a square root, because most happens early.
    const curve = (column) => run("scores").map((scores, frame) => [Math.sqrt(epochs[frame]), scores[column]]);
    const top = Math.ceil(Math.max(...[0, 1].flatMap(curve).map(([, loss]) => loss)));
    losses.axes(
      {
        range: [0, 10.15],
        ticks: [0, 1, 5, 12, 25, 50, 100].map(Math.sqrt),
        describe: (root) => Lab.number(root ** 2),
        label: say("epoch (square-root scale)"),
      },
      { range: [0, top], ticks: [0, top / 2, top] },
    );
    const chance = [
        [0, Math.LN2],
        [10, Math.LN2],
      ],
      now = Math.sqrt(epochs[state.frame]);
    const lines = [
      [0, "blue"],
      [1, "dashed.orange"],
    ].map(([column, kind]) => [
      losses.line(curve(column), `lab-line.faint.${kind}`),
      losses.line(curve(column).slice(0, state.frame + 1), `lab-line.${kind}`),
      losses.markers(
        [losses.inside(curve(column)[state.frame])],
        "circle",
        3.5,
        `lab-marker.${kind.split(".").at(-1)}`,
      ),
    ]);
    losses.draw(
      [
        losses.line(chance, "lab-grid"),
        losses.line(
          [
            [now, 0],
            [now, top],
          ],
          "lab-grid",
        ),
        lines,
      ],
      [losses.label([10, Math.LN2], "ln 2", "lab-tick.above")],
    );
  }

  function draw() {
    const network = layers(),
      [training, validation, accuracy] = run("scores")[state.frame];
    drawBoundary(network);
    const dead = drawUnits(network);
    drawCurves();
    const scores = {
      epochs: epochs[state.frame],
      training: training.toFixed(3),
      validation: validation.toFixed(3),
      accuracy: Lab.percent(accuracy, 1),
    };
    fill(
      status,
      Lab.sentences(
        scores.epochs === 1
          ? say(
              "**After 1\u00a0epoch:** training loss\u00a0{training}, validation loss\u00a0{validation}, validation accuracy\u00a0{accuracy}.",
              scores,
            )
          : say(
              "**After {epochs}\u00a0epochs:** training loss\u00a0{training}, validation loss\u00a0{validation}, validation accuracy\u00a0{accuracy}.",
              scores,
            ),
        dead > 0 && say("Dead units: {dead}\u00a0of\u00a0{units}.", { dead, units: state.width }),
      ),
    );
  }

  const axis = (label) => ({ range: PLANE, ticks: [-4, 0, 4], label });
  const plane = new Lab.Plot(say("The training examples and the decision boundary"), { redraw: draw });
  plane.axes(axis("$x_1$"), axis("$x_2$"));
  const tiles = range(Math.max(...widths)).map((j) =>
    new Lab.Plot(say("Hidden unit {unit}", { unit: j + 1 }), { size: [60, 60] }).axes(
      { range: PLANE },
      { range: PLANE },
    ),
  );
  const losses = new Lab.Plot(say("The training and validation loss by epoch"), { redraw: draw });
  losses.node.classList.add("lab-curves");
  const units = el("div.lab-tiles"),
    status = Lab.status();
  const setName = Lab.named({ rings: say("rings"), XOR: say("XOR"), spirals: say("spirals") });
  const describe = (frame) => String(epochs[frame]);
  const timeline = Lab.timeline(say("Epoch"), { last: epochs.length - 1, milliseconds: 140, describe }, state, draw);

  draw();
  return [
    el(
      "div.lab-row",
      Lab.setting(say("Data"), Object.keys(sets), state, "set", draw, setName),
      Lab.setting(say("Hidden units"), widths, state, "width", draw),
    ),
    el(
      "div.lab-row",
      Lab.setting(say("Activation function"), activations, state, "activation", draw),
      Lab.setting(say("Learning rate"), rates, state, "rate", draw),
    ),
    el(
      "div.lab-panels",
      Lab.panel("plot", say("Decision boundary"), plane.node),
      Lab.panel("units", say("Hidden units"), units),
      Lab.panel(
        "losses",
        [
          say("Loss"),
          " ",
          el("span.lab-key.blue", say("training")),
          el("span.lab-key.dashed.orange", say("validation")),
        ],
        losses.node,
      ),
    ),
    timeline,
    status,
  ];
});
