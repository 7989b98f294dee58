// What the theme lacks: a switch of language that keeps the reader's place, and some help on a small screen.

const say = text => TRANSLATED[text] ?? text;

document.addEventListener("DOMContentLoaded", () => {
  // A section has the same anchor in every language.
  for (const link of document.querySelectorAll("a.language-switch"))
    link.onclick = () => {
      const passed = [...document.querySelectorAll("article section section[id]")]
        .filter(section => section.getBoundingClientRect().top < innerHeight / 3);
      Object.assign(link, { search: location.search, hash: passed.at(-1)?.id ?? "" });
    };

  // A link to a section of the same page loads nothing, so the drawer that holds it would stay open.
  document.addEventListener("click", event => event.target.closest("a[href]")?.closest("dialog")?.close());

  // A figure shrinks with the page, until its text cannot be read. A tap opens it at full size.
  for (const figure of document.querySelectorAll("article .cell_output img")) {
    const enlarge = () => {
      const dialog = Object.assign(document.createElement("dialog"), { className: "full-size" });
      const copy = Object.assign(new Image(), { src: figure.src, alt: figure.alt });
      copy.style.width = figure.style.width; // the size that it was drawn for; the file has more pixels
      dialog.append(Object.assign(document.createElement("button"), { textContent: say("Close") }), copy);
      dialog.onclick = () => dialog.close();
      dialog.onclose = () => dialog.remove();
      document.body.appendChild(dialog).showModal();
    };
    const hint = { className: "figure-hint", textContent: say("Tap a figure to enlarge it.") };
    figure.after(Object.assign(document.createElement("small"), hint));
    figure.tabIndex = 0;
    figure.onclick = enlarge;
    figure.onkeydown = event => {
      if (event.key !== "Enter") return;
      event.preventDefault(); // or the same key press reaches the Close button
      enlarge();
    };
  }
});
