// Sorts and filters the list of cases, and forwards a report's "Next case" to the report that follows it here.
(() => {
  const table = document.getElementById("cohort");
  const [search, show, count] = ["search", "show", "count"].map((id) => document.getElementById(id));
  const headings = [...document.getElementById("headings").cells];
  const byUrgency = [...table.tBodies[0].rows];
  const words = new Map(byUrgency.map((row) => [row, row.textContent.toLowerCase()]));
  const collator = new Intl.Collator(undefined, { numeric: true });
  const scoreColumn = headings.findIndex((heading) => heading.hasAttribute("aria-sort"));

  // A tab keeps its own order and filters, and a new tab starts from those that were last used for this folder.
  const key = `aneurysm-bundles ${new URL(".", location.href).pathname}`;
  const [THIS_TAB, ALL_TABS] = ["sessionStorage", "localStorage"];
  const state = { column: scoreColumn, descending: true, search: "", show: "", order: [] };
  function withStorage(names, use) {
    for (const name of names) {
      try {
        use(window[name]);
      } catch {
        // The browser forbids storage, so the list starts afresh each time.
      }
    }
  }
  const remember = (...names) => withStorage(names, (storage) => storage.setItem(key, JSON.stringify(state)));
  withStorage([ALL_TABS, THIS_TAB], (storage) => Object.assign(state, JSON.parse(storage.getItem(key))));
  // The same address may have served another bundle's list, with more columns.
  if (!headings[state.column]) Object.assign(state, { column: scoreColumn, descending: true });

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
    const rows = sorted();
    state.order = rows.map((row) => row.id);
    remember(THIS_TAB, ALL_TABS);
    if (rows.some((row, index) => row.sectionRowIndex !== index)) table.tBodies[0].replaceChildren(...rows);
    for (const row of rows) row.hidden = !matches(row);
    for (const heading of headings) heading.removeAttribute("aria-sort");
    headings[state.column].setAttribute("aria-sort", state.descending ? "descending" : "ascending");
    const shown = rows.filter(matches).length;
    const filters = [state.show && show.selectedOptions[0].text, state.search.trim() && `Search for “${state.search}”`].filter(Boolean);
    count.textContent = `${shown} of ${rows.length} shown`;
    document.getElementById("selection").textContent = filters.length ? `Filtered to ${shown} of ${rows.length} cases. ${filters.join(". ")}.` : "";
  }

  // A correction changes a case's figures, and so its rank. "Next case" keeps to the order that the reader last saw.
  function linkAfter(name) {
    state.order = [...new Set([...state.order, ...sorted().map((row) => row.id)])];
    const later = state.order.slice(state.order.indexOf(`case-${name}`) + 1).map((id) => document.getElementById(id));
    return later.find((row) => row && matches(row) && row.querySelector("a"))?.querySelector("a");
  }

  const address = new URL(location.href);
  if (address.searchParams.has("after")) {
    const link = linkAfter(address.searchParams.get("after"));
    if (link) {
      remember(THIS_TAB);
      table.hidden = true; // laying out a long list would only delay the next page
      return location.replace(link.href);
    }
    const end = Object.assign(document.createElement("p"), { className: "review screen-only", textContent: "That was the last case." });
    table.before(end);
    address.searchParams.delete("after");
    history.replaceState(null, "", address); // or a reload could forward to a report
  }

  // A link may be opened in a new tab, which must follow this list and not one that another tab shows.
  for (const type of ["pointerdown", "keydown"]) table.addEventListener(type, () => remember(ALL_TABS));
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
