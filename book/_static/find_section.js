// Puts the sections that teach the query above Sphinx's results. The build writes SECTIONS (book/_ext/course/search.py).

function findSections(query) {
  query = query.trim().replace(/\(\)$/, "");
  // Equal for "Cross-entropy" and "cross entropy", and for a plural. The dot of "Exercise 1.2" stays.
  const key = text => text.normalize("NFKC").toLowerCase()
    .replace(/(\d)\.(\d)/g, "$1·$2").replace(/[^\p{L}\p{N}·]/gu, "").replace(/e?s?$/, "");
  const lastPart = name => key(name.replace(/^[\w.]*\.(?=\D)/, ""));
  const wanted = key(query), wantedPart = lastPart(query), isChinese = /\p{Script=Han}/u.test(query);
  const distance = hit => Math.abs(hit.name.length - query.length);
  const closestFirst = [
    name => name.toLowerCase() === query.toLowerCase(),
    name => key(name) === wanted,
    name => name.includes(".") && query.endsWith(`.${name}`), // torch.nn.Linear for nn.Linear
    name => lastPart(name) === wantedPart,
    name => (query.length > 3 || isChinese) && key(name).includes(wanted),
    name => isChinese && 2 * key(name).length > wanted.length && wanted.includes(key(name)), // its words have no spaces between them
  ];

  const found = new Map();
  for (const matches of wanted ? closestFirst : []) {
    const hits = SECTIONS.map(([names, link, title]) => ({ name: names.find(matches), link, title }));
    for (const hit of hits.filter(hit => hit.name).sort((a, b) => distance(a) - distance(b)))
      if (!found.has(hit.link)) found.set(hit.link, hit);
  }
  return [...found.values()].slice(0, 6);
}

document.addEventListener("DOMContentLoaded", () => {
  const sections = findSections(new URLSearchParams(location.search).get("q") ?? "");
  if (!sections.length) return;
  const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const list = make("ul", { className: "search sections-found" });
  for (const { name, link, title } of sections)
    list.appendChild(make("li")).append(make("a", { href: link, textContent: title }), ` (${name})`);
  document.getElementById("search-results").prepend(make("h2", { textContent: say("Where the book teaches it") }), list);
});
