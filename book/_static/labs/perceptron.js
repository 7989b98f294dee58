// Chapter 1: a neuron as a line to drag, and the perceptron learning rule one example at a time.

"use strict";

Lab.define("perceptron", ({ inputs, functions }) => {
  const { el, fill, number, range, say, sentences } = Lab;
  const state = { target: "OR" };
  // The parameters that the reader chose, and then those after each example that the rule has seen.
  let run = [[-1, 2, -0.5]];

  const targets = () => functions[state.target].targets;
  const sum = ([w1, w2, b], x) => Lab.forward([{ weight: [[w1, w2]], bias: [b] }], "none", x)[0][0];
  const predict = (unit, x) => Lab.activations.step(sum(unit, x));
  const mistakeAt = (moment) => String(run[moment + 1]) !== String(run[moment]);

  /** If the last epoch ended where an earlier one began, or where it began itself: that epoch, counted from 0. */
  function repeatedEpoch() {
    const starts = run.filter((_, moment) => moment % 4 === 0).map(String),
      first = starts.indexOf(starts.at(-1));
    return run.length % 4 === 1 && first < starts.length - 1 ? first : null;
  }

  const converged = () => repeatedEpoch() !== null && new Set(run.slice(-5).map(String)).size === 1;

  function step() {
    if (converged()) return;
    const unit = run.at(-1),
      example = (run.length - 1) % 4;
    const update = functions[state.target].updates[example][predict(unit, inputs[example])];
    run.push(unit.map((value, k) => Lab.round(value + update[k], 2)));
    draw();
  }

  function startFrom(unit) {
    play.stop();
    run = [unit];
    draw();
  }

  function explanation(correct) {
    if (run.length === 1)
      return sentences(
        el("strong", say("Correct on {correct} of 4 examples.", { correct })),
        say("Move the line, or press Step to apply the learning rule to one example."),
      );
    const moment = run.length - 2,
      epoch = Math.floor(moment / 4) + 1;
    if (converged()) {
      const updates = range(moment + 1).filter(mistakeAt).length;
      return sentences(
        el(
          "strong.green",
          updates === 1
            ? say("Converged after 1\u00a0update.")
            : say("Converged after {updates}\u00a0updates.", { updates }),
        ),
        say("Epoch {epoch} had no mistake, so the rule stops.", { epoch }),
      );
    }
    if (repeatedEpoch() !== null)
      return sentences(
        el("strong.red", say("A cycle.")),
        say(
          "The parameters after epoch {epoch} are the same as before epoch {earlier}, so the same mistakes will repeat for ever.",
          { epoch, earlier: repeatedEpoch() + 1 },
        ),
      );
    const x = inputs[moment % 4],
      y = targets()[moment % 4],
      point = `$(${x.join(", ")})$`;
    const [before, after] = run.slice(-2).map((unit) => number(sum(unit, x)));
    const title = el("strong", say("Epoch {epoch}, input {point}.", { epoch, point }));
    if (!mistakeAt(moment))
      return sentences(
        title,
        say("$z = {before}$, so $ŷ = {y}$. This is correct, so there is no update.", { before, y }),
      );
    return sentences(
      title,
      say("Before the update, $z = {before}$ and $ŷ = {prediction}$, but $y = {y}$.", { before, prediction: 1 - y, y }),
      y
        ? say("Add {point} to $*w*$ and 1 to $b$.", { point })
        : say("Subtract {point} from $*w*$ and 1 from $b$.", { point }),
      say("After it, $z = {after}$.", { after }),
    );
  }

  /** A column of four squares for each epoch, with the mistakes filled in. */
  function epochs() {
    const seen = run.length - 1,
      shown = 14,
      first = Math.max(Math.ceil(seen / 4) - shown, 0);
    const square = (moment) => el(`span.${moment >= seen ? "" : mistakeAt(moment) ? "wrong" : "correct"}`);
    return range(shown).map((i) =>
      el(
        "div",
        range(4).map((example) => square(4 * (first + i) + example)),
        `${first + i + 1}`,
      ),
    );
  }

  function draw() {
    const unit = run.at(-1),
      last = run.length - 2,
      updated = last >= 0 && mistakeAt(last);
    const wrong = inputs.filter((x, i) => predict(unit, x) !== targets()[i]);
    const [w1, w2, b] = updated ? run[last] : [0, 0, 0];
    const before = Math.abs(w2) > Math.abs(w1) ? (t) => [t, -(w1 * t + b) / w2] : (t) => [-(w2 * t + b) / w1, t];
    plot.draw(
      [
        line.shapes(unit, { shaded: true }),
        (w1 || w2) && plot.line([-1, 2].map(before), "lab-line.dashed.grey"),
        plot.markers(wrong, "circle", 16, "lab-line.red"),
        plot.examples(inputs, targets(), 8.5),
      ],
      el("div.lab-absent", line.absence),
    );
    fill(caption, updated ? say("Predictions after the update") : say("Predictions"));
    fill(
      rows,
      inputs.map((x, i) =>
        el(
          `tr.${i === last % 4 ? "current" : ""}`,
          [...x, targets()[i], sum(unit, x), predict(unit, x)].map((value) => el("td", number(value))),
          wrong.includes(x) ? el("td.red", say("wrong")) : el("td.green", say("correct")),
        ),
      ),
    );
    sliders.forEach((slider, k) => slider.set(unit[k]));
    fill(history, epochs());
    fill(status, explanation(4 - wrong.length));
    for (const button of [next, play]) button.setAttribute("aria-disabled", converged());
  }

  const axis = (label) => ({ range: [-0.6, 1.6], ticks: [0, 1], label });
  const plot = new Lab.Plot(say("The four examples and the decision boundary"), { redraw: draw });
  plot.axes(axis("$x_1$"), axis("$x_2$"));
  const grips = { rotate: say("Rotate the line"), shift: say("Shift the line") };
  const line = new Lab.UnitLine(plot, grips, "ink", [0.5, 0.5], startFrom);
  const sliders = ["$w_1$", "$w_2$", "$b$"].map((name, k) =>
    Lab.slider(name, { min: -3, max: 3, step: 0.1 }, (value) => startFrom(run.at(-1).with(k, value))),
  );
  const heading = el(
    "tr",
    ["$x_1$", "$x_2$", "$y$", "$z$", "$ŷ$", say("result")].map((name) => el("th", name)),
  );
  const caption = el("span"),
    rows = el("tbody"),
    history = el("div.lab-epochs", { "aria-hidden": true }),
    status = Lab.status();
  const next = Lab.button(
    say("Step"),
    () => {
      play.stop();
      step();
    },
    "primary",
  );
  const play = Lab.player(say("Run"), 450, () => {
    step();
    return repeatedEpoch() === null;
  });
  const restart = Lab.button(say("Start from zero"), () => startFrom([0, 0, 0]));
  const functionName = Lab.named({ AND: say("AND"), OR: say("OR"), XOR: say("XOR") });
  const chooser = Lab.setting(
    say("Function"),
    Object.keys(functions),
    state,
    "target",
    () => startFrom(run[0]),
    functionName,
  );

  draw();
  return [
    el("div.lab-row", chooser, el("div.lab-row", next, play, restart)),
    status,
    el(
      "div.lab-panels",
      Lab.panel("plot", say("Decision boundary"), plot.node),
      el("div.lab-parameters", sliders),
      Lab.panel("table", caption, el("table.lab-table", el("thead", heading), rows)),
      Lab.panel("history", say("Mistakes in each epoch"), history),
    ),
  ];
});
