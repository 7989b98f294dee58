// Chapter 16: type the start of a place name, and see how the language model continues it.

"use strict";

Lab.define("names", ({ vocab, countries, context, tokenEmbedding, countryEmbedding, layers, trainingNames }) => {
  const { el, fill, range, percent, say, sentences } = Lab;
  const END = ".",
    BARS = 8,
    SAMPLES = 12,
    LONGEST_START = 24, // as the longest training name
    LONGEST_SAMPLE = 30;
  const network = Lab.fromBytes(layers),
    training = new Set(trainingNames.split(END)),
    characters = vocab.filter((token) => token !== END);
  const state = { temperature: 1, draws: [], ranking: [] };

  /** The same numbers on every visit. Each sample keeps its own, so that it changes only when its probabilities do. */
  let seed = 1;
  const random = () => (seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0) / 2 ** 32;
  const renewDraws = () => (state.draws = range(SAMPLES).map(() => range(LONGEST_SAMPLE).map(random)));

  const contextOf = (text) => [...(END.repeat(context) + text).slice(-context)];

  // Dragging the slider asks for the same logits many times.
  const cache = new Map();
  function probabilities(text) {
    const tokens = contextOf(text),
      key = country.value + tokens.join("");
    if (!cache.has(key)) {
      if (cache.size > 5000) cache.clear();
      const x = tokens.flatMap((token) => [...tokenEmbedding[vocab.indexOf(token)]]);
      cache.set(key, Lab.forward(network, "GELU", [...x, ...countryEmbedding[country.selectedIndex]]).at(-1));
    }
    return Lab.softmax(cache.get(key).map((z) => z / state.temperature));
  }

  /** Continue `text`. Each draw is a number between 0 and 1, and selects a token by the running total. */
  function sample(text, draws) {
    for (let i = 0; text.length < LONGEST_SAMPLE; i++) {
      let total = 0;
      const token = vocab[probabilities(text).findIndex((p) => (total += p) > draws[i])] ?? END;
      if (token === END) return text;
      text += token;
    }
    return `${text}…`;
  }

  /** The reader's text, spelled as the dataset is. A phone's keyboard types curly apostrophes. */
  const typed = () => start.value.normalize("NFC").replaceAll("İ", "i").toLowerCase().replace(/[‘’]/g, "'");

  const label = Lab.named({ [END]: say("end"), " ": say("space") });
  const countryName = Lab.named({
    Brazil: say("Brazil"),
    China: say("China"),
    France: say("France"),
    Germany: say("Germany"),
    India: say("India"),
    Indonesia: say("Indonesia"),
    Italy: say("Italy"),
    "Ivory Coast": say("Ivory Coast"),
    Japan: say("Japan"),
    Netherlands: say("Netherlands"),
    Poland: say("Poland"),
    Russia: say("Russia"),
    Spain: say("Spain"),
    Sweden: say("Sweden"),
    Turkey: say("Turkey"),
    "United Kingdom": say("United Kingdom"),
  });

  function mostLikely({ token, share }) {
    const places = { token, probability: share.toFixed(2) };
    if (token === END)
      return say("**The most likely next token is the end of the name,** with probability {probability}.", places);
    if (token === " ") return say("**The most likely next token is a space,** with probability {probability}.", places);
    return say("**The most likely next token is “{token}”,** with probability {probability}.", places);
  }

  function drawBars(p) {
    state.ranking = p.map((share, i) => ({ token: vocab[i], share })).sort((a, b) => b.share - a.share);
    const rest = state.ranking.slice(BARS).reduce((sum, { share }) => sum + share, 0);
    const parts = (share, text) => [
      el("span.lab-value", share < 0.005 ? "<1%" : percent(share)),
      el("span.lab-bar", { style: `--share:${share}` }),
      el(`span.${text.length > 1 ? "lab-word" : ""}`, text),
    ];
    bars.forEach((bar, i) => {
      const { token, share } = state.ranking[i];
      Object.assign(bar.dataset, { token, probability: share });
      bar.setAttribute(
        "aria-label",
        say("{token}, {probability}", { token: label(token), probability: percent(share) }),
      );
      bar.setAttribute("aria-disabled", !canAppend(token));
      fill(bar, parts(share, label(token)));
    });
    fill(restBar, parts(rest, say("rest")));
  }

  const canAppend = (token) => token !== END && start.value.length < LONGEST_START;

  function append(rank) {
    const { token } = state.ranking[rank];
    if (!canAppend(token)) return;
    start.value += token;
    draw();
  }

  function refusal(character) {
    if (character === END)
      return say("The full stop marks the end of a name, so a name cannot contain one. Please remove it.");
    const code = character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0"),
      letters = characters.filter((token) => token > "z").join(" "),
      invisible = /[\p{C}\p{Z}\p{M}]/u.test(character);
    return invisible
      ? say(
          "The character U+{code} is not in the model's vocabulary. Use a to z, a space, a hyphen, an apostrophe, or one of {letters}.",
          { code, letters },
        )
      : say(
          "“{character}” is not in the model's vocabulary. Use a to z, a space, a hyphen, an apostrophe, or one of {letters}.",
          { character, letters },
        );
  }

  function draw() {
    const text = typed(),
      unknown = [...text].find((token) => !characters.includes(token));
    temperature.set(state.temperature);
    start.setAttribute("aria-invalid", Boolean(unknown));
    results.classList.toggle("lab-stale", Boolean(unknown));
    if (unknown) return status.replaceChildren(refusal(unknown)); // `fill` would take a typed dollar sign for maths

    fill(
      tokens,
      contextOf(text).map((token) => el("span.blue", token === " " ? "_" : token)),
      el("span.orange", countryName(country.value)),
    );
    drawBars(probabilities(text));
    const names = state.draws.map((draws) => sample(text, draws));
    fill(
      signs,
      names.map((name) => {
        const copy = training.has(name) && { class: "copy", title: say("A copy of a training name") };
        return el("li", copy || {}, el("span", { style: `--length:${name.length || 1}` }, name));
      }),
    );
    fill(
      status,
      sentences(
        mostLikely(state.ranking[0]),
        say("Different names: {different} of {samples}.", { different: new Set(names).size, samples: SAMPLES }),
        say("Copies of training names: {copies}.", { copies: names.filter((name) => training.has(name)).length }),
      ),
    );
  }

  const country = Lab.menu(countries, draw, countryName);
  const start = Lab.input("text", {
    maxlength: LONGEST_START,
    placeholder: say("type here"),
    autocapitalize: "none",
    autocorrect: "off",
    spellcheck: false,
    oninput: draw,
  });
  const temperature = Lab.slider(say("Temperature"), { min: 0.1, max: 2, step: 0.1 }, (value) => {
    state.temperature = value;
    draw();
  });
  const renew = () => {
    renewDraws();
    draw();
  };
  const field = (caption, control) => el("label.lab-field", el("span.lab-caption", caption), control);

  const tokens = el("div.lab-context"),
    bars = range(BARS).map((rank) => el("button.blue", { type: "button", onclick: () => append(rank) })),
    restBar = el("div.grey"),
    signs = el("ul.lab-signs", { "aria-label": say("Samples") }),
    status = Lab.status();
  const results = el(
    "div.lab-panels",
    Lab.panel("input", say("The network's input"), tokens),
    Lab.panel("bars", say("Probabilities of the next token"), el("div.lab-bars", bars, restBar)),
    Lab.panel("signs", say("Samples"), signs),
  );

  country.value = "Italy";
  renew();
  return [
    el("div.lab-panels.lab-fields", field(say("Country"), country), field(say("Start of the name"), start)),
    el("div.lab-timeline", temperature, Lab.button(say("New names"), renew, "primary")),
    status,
    results,
    el(
      "p.lab-note",
      sentences(
        say("Press a bar to add its character. A sign without colour is a copy of a training name."),
        say("The training names are from GeoNames (CC BY 4.0)."),
      ),
    ),
  ];
});
