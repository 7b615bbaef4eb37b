// Sorts and filters the list of cases, and forwards a report's "Next case" to the report that follows it here.
(() => {
  const table = document.getElementById("cohort");
  const [search, show, count] = ["search", "show", "count"].map((id) => document.getElementById(id));
  const headings = [...table.tHead.rows[0].cells];
  const byUrgency = [...table.tBodies[0].rows];
  const words = new Map(byUrgency.map((row) => [row, row.textContent.toLowerCase()]));
  const collator = new Intl.Collator(undefined, { numeric: true });
  const scoreColumn = headings.findIndex((heading) => heading.hasAttribute("aria-sort"));

  // The order and the filters last as long as the tab, so that they are still there after a visit to a report.
  const state = { column: scoreColumn, descending: true, search: "", show: "" };
  function withStorage(use) {
    try {
      use(sessionStorage);
    } catch {
      // The browser forbids storage, so the list starts afresh each time.
    }
  }
  withStorage((storage) => Object.assign(state, JSON.parse(storage.getItem(location.pathname))));

  function sorted() {
    if (state.column === scoreColumn && state.descending) return byUrgency;
    const compare = headings[state.column].dataset.sort === "number" ? (a, b) => a - b : collator.compare;
    const value = (row) => row.cells[state.column]?.dataset.value;
    const known = byUrgency.filter((row) => value(row) !== undefined);
    known.sort((a, b) => (state.descending ? -1 : 1) * compare(value(a), value(b)));
    return [...known, ...byUrgency.filter((row) => value(row) === undefined)];
  }

  function matches(row) {
    const wanted = state.search.toLowerCase().split(/\s+/);
    return (!state.show || row.classList.contains(state.show)) && wanted.every((word) => words.get(row).includes(word));
  }

  function update(changes) {
    Object.assign(state, changes);
    withStorage((storage) => storage.setItem(location.pathname, JSON.stringify(state)));
    const rows = sorted();
    if (rows.some((row, index) => row.sectionRowIndex !== index)) table.tBodies[0].replaceChildren(...rows);
    for (const row of rows) row.hidden = !matches(row);
    for (const heading of headings) heading.removeAttribute("aria-sort");
    headings[state.column].setAttribute("aria-sort", state.descending ? "descending" : "ascending");
    count.textContent = `${rows.filter(matches).length} of ${rows.length} shown`;
  }

  const after = new URLSearchParams(location.search).get("after");
  if (after !== null) {
    const rows = sorted();
    const later = rows.slice(rows.findIndex((row) => row.id === `case-${after}`) + 1);
    const link = later.filter(matches).map((row) => row.querySelector("a")).find(Boolean);
    if (link) {
      table.hidden = true; // laying out a long list would only delay the next page
      return location.replace(link.href);
    }
    const end = Object.assign(document.createElement("p"), { className: "review", textContent: "That was the last case." });
    table.before(end);
  }

  headings.forEach((heading, column) =>
    heading.querySelector("button")?.addEventListener("click", () => {
      update({ column, descending: column === state.column ? !state.descending : heading.dataset.sort === "number" });
    }),
  );
  search.addEventListener("input", () => update({ search: search.value }));
  show.addEventListener("change", () => update({ show: show.value }));
  [search.value, show.value] = [state.search, state.show];
  document.getElementById("filters").hidden = false;
  update({});
})();
