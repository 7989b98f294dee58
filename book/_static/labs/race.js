// Chapter 10: optimizers, or schedules, racing down a narrow valley.

"use strict";

Lab.define("race", ({ surfaces, rates, schedules, noises, factors, runs, races }) => {
  const { el, fill, range, say } = Lab;
  const UPDATES = schedules.constant.length,
    LEAST = -6, // these two are powers of ten
    DIVERGED = 6;
  const STYLES = [
    ["blue", "circle"],
    ["orange", "triangle"],
    ["green", "square"],
    ["red", "diamond"],
    ["purple", "down"],
  ];
  const state = {
    racing: "optimizers",
    optimizer: "momentum",
    schedule: "constant",
    surface: "straight",
    noise: 0,
    factor: 1,
    frame: UPDATES,
  };
  const hidden = new Set();
  const label = Lab.named({
    straight: say("straight"),
    diagonal: say("diagonal"),
    winding: say("winding"),
    optimizers: say("optimizers"),
    momentum: say("momentum"),
    schedules: say("schedules"),
    constant: say("constant"),
    step: say("step decay"),
    cosine: say("cosine"),
    "warm-up, cosine": say("warm-up, cosine"),
  });

  /** Each racer's `track` has the two parameters and log10 of the loss, at the start and after every update. */
  function racers() {
    const byOptimizer = state.racing === "optimizers";
    return Object.keys(byOptimizer ? rates : schedules).map((name, i) => {
      const [optimizer, schedule] = byOptimizer ? [name, state.schedule] : [state.optimizer, name];
      const bySurface = races[`${optimizer},${schedule}`][Object.keys(surfaces).indexOf(state.surface)];
      const track = bySurface[noises.indexOf(state.noise)][factors.indexOf(state.factor)].slice(0, state.frame + 1);
      const lr = rates[optimizer] * state.factor * schedules[schedule][Math.max(state.frame - 1, 0)];
      return { name, track, lr, logLoss: track.at(-1)[2], colour: STYLES[i][0], shape: STYLES[i][1] };
    });
  }

  const power = (exponent) => `10${[...String(exponent)].map((c) => "⁰¹²³⁴⁵⁶⁷⁸⁹"[c] ?? "⁻").join("")}`;

  /** A number that is short, and that stays on one line. */
  function significant(value, digits) {
    const [front, exponent] = value
      .toExponential(digits - 1)
      .split("e")
      .map(Number);
    const ordinary = exponent >= -3 && exponent < 4;
    return ordinary ? String(Number(value.toPrecision(digits))) : `${front}\u202f×\u202f${power(exponent)}`;
  }

  function loss({ logLoss }) {
    if (logLoss > DIVERGED) return say("diverged");
    return logLoss < LEAST ? say("below\u00a0{least}", { least: power(LEAST) }) : significant(10 ** logLoss, 2);
  }

  function drawPaths(shown) {
    const {
      window: [across, up],
      contours,
    } = surfaces[state.surface];
    const axis = ([low, high], label) => {
      const every = high - low > 6 ? 4 : 1;
      return {
        range: [low, high],
        label,
        ticks: range(9)
          .map((i) => every * (i - 4))
          .filter((t) => t > low && t < high),
      };
    };
    valley.axes(axis(across, "$θ_1$"), axis(up, "$θ_2$"));
    const [start] = racers()[0].track;
    valley.draw(
      [
        contours.map((curve) => valley.line(curve, "lab-contour")),
        shown.map(({ track, colour }) => valley.line(track, `lab-line.thin.${colour}`)),
        valley.markers([[0, 0]], "plus", 9, "lab-line.ink"),
        valley.markers([start], "circle", 3.5, "lab-marker.ink"),
        shown.map(({ track, colour, shape }) => valley.markers(track.slice(-1), shape, 5, `lab-marker.${colour}`)),
      ],
      valley.label(start, say("start"), "lab-tick.over"),
    );
  }

  function drawLosses(shown) {
    const curve = ({ track }) => track.map((moment, t) => [t, moment[2]]);
    const levels = state.noise ? [-2, -1, 0, 1, 2] : [LEAST, -4, -2, 0, 2]; // noise keeps every loss above its floor
    losses.axes(
      { range: [0, 1.02 * UPDATES], ticks: range(5).map((i) => (i * UPDATES) / 4), label: say("update") },
      { range: [levels[0], 3], ticks: levels, describe: power },
    );
    losses.draw([
      losses.lines(
        levels.map((level) => [
          [0, level],
          [2 * UPDATES, level],
        ]),
        "lab-grid",
      ),
      shown.map((racer) => losses.line(curve(racer), `lab-line.thin.${racer.colour}`)),
      shown.map((racer) =>
        losses.markers([losses.inside(curve(racer).at(-1))], racer.shape, 4, `lab-marker.${racer.colour}`),
      ),
    ]);
  }

  function draw() {
    const all = racers(),
      shown = all.filter(({ name }) => !hidden.has(name));
    drawPaths(shown);
    drawLosses(shown);
    rows.forEach(({ node, box, name, lr, value }, i) => {
      node.hidden = !all[i];
      if (!all[i]) return;
      box.checked = !hidden.has(all[i].name);
      name.textContent = label(all[i].name);
      [lr.textContent, value.textContent] = [significant(all[i].lr, 3), loss(all[i])];
    });
    optimizer.hidden = !(schedule.hidden = state.racing === "schedules");
    fill(
      status,
      Lab.sentences(
        state.frame ? result(all) : say("All runs start from the same point."),
        state.noise > 0 && say("Each path is one run, and each loss is the mean of {runs} runs.", { runs }),
      ),
    );
  }

  /** Which loss is lowest. Losses that the table shows as equal count as equal. */
  function result(all) {
    const least = all.reduce((best, racer) => (racer.logLoss < best.logLoss ? racer : best));
    const names = all.filter((racer) => loss(racer) === loss(least)).map(({ name }) => label(name));
    const places = { updates: state.frame, names: listed(names), loss: loss(least) },
      first = state.frame === 1;
    if (least.logLoss > DIVERGED)
      return first
        ? say("**After 1\u00a0update:** all have diverged.", places)
        : say("**After {updates}\u00a0updates:** all have diverged.", places);
    if (names.length > 1)
      return first
        ? say("**After 1\u00a0update:** {names} have the lowest loss, {loss}.", places)
        : say("**After {updates}\u00a0updates:** {names} have the lowest loss, {loss}.", places);
    return first
      ? say("**After 1\u00a0update:** {names} has the lowest loss, {loss}.", places)
      : say("**After {updates}\u00a0updates:** {names} has the lowest loss, {loss}.", places);
  }

  function listed([name, ...others]) {
    if (!others.length) return name;
    const places = { name, others: listed(others) };
    return others.length > 1 ? say("{name}, {others}", places) : say("{name} and {others}", places);
  }

  function toggle(i) {
    const { name } = racers()[i];
    if (!hidden.delete(name)) hidden.add(name);
    draw();
  }

  const valley = new Lab.Plot(say("The paths, on the contour lines of the loss"), { redraw: draw });
  const losses = new Lab.Plot(say("The loss by update"), { redraw: draw });
  losses.node.classList.add("lab-curves");
  const rows = STYLES.map(([colour, shape], i) => {
    const box = Lab.input("checkbox", { onchange: () => toggle(i) }),
      [name, lr, value] = ["span", "td", "td"].map((tag) => el(tag));
    const icon = new Lab.Plot("", { size: [16, 16] }).axes({ range: [-1, 1] }, { range: [-1, 1] });
    icon.draw(icon.markers([[0, 0]], shape, 5.5, `lab-marker.${colour}`));
    const node = el(
      "tr",
      el("td", el("label", box, el("span.lab-icon", { "aria-hidden": true }, icon.node), name)),
      lr,
      value,
    );
    return { node, box, name, lr, value };
  });
  const heading = el(
    "tr",
    [say("show"), say("learning rate"), say("loss")].map((text) => el("th", text)),
  );
  const schedule = Lab.setting(say("Schedule"), Object.keys(schedules), state, "schedule", draw, label);
  const optimizer = Lab.setting(say("Optimizer"), Object.keys(rates), state, "optimizer", draw, label);
  const status = Lab.status();

  draw();
  return [
    el(
      "div.lab-row",
      Lab.setting(say("Valley"), Object.keys(surfaces), state, "surface", draw, label),
      Lab.setting(say("Gradient"), noises, state, "noise", draw, (spread) => (spread ? say("noisy") : say("exact"))),
      Lab.setting(say("Learning rates ×"), factors, state, "factor", draw),
      Lab.setting(say("Compare"), ["optimizers", "schedules"], state, "racing", draw, label),
      schedule,
      optimizer,
    ),
    el(
      "div.lab-panels",
      Lab.panel("plot", say("Paths"), valley.node),
      Lab.panel("losses", say("Loss"), losses.node),
      el(
        "table.lab-table.lab-racers",
        el("thead", heading),
        el(
          "tbody",
          rows.map((row) => row.node),
        ),
      ),
    ),
    Lab.timeline(say("Update"), { last: UPDATES, milliseconds: 45, describe: String }, state, draw),
    status,
  ];
});
