// The controls that the review server adds to a page. The server stores every decision; this script stores none.
(() => {
  const byId = (id) => document.getElementById(id);
  let { state, api } = JSON.parse(byId("review-data").textContent);
  const POLL_MS = 250;
  const POINT_ACTIONS = {
    aneurysm: "Outline an aneurysm here",
    not_aneurysm: "Drop the lesion here",
    aorta: "The aorta is here",
    renal: "The lowest renal artery is here",
    bifurcation: "The bifurcation is here",
  };

  const remembered = (key) => JSON.parse(sessionStorage.getItem(key));
  const remember = (key, value) => sessionStorage.setItem(key, JSON.stringify(value));
  // A key that is held down must not accept one case after another.
  const shortcut = (event) =>
    event.target.matches("input, textarea, select") || event.repeat || event.ctrlKey || event.metaKey || event.altKey
      ? null
      : event.key.toLowerCase();

  if (!state) {
    // The last case's verdict leads back to the list. Its own page then undoes that.
    document.addEventListener("keydown", (event) => {
      const step = remembered("steps")?.at(-1);
      if (shortcut(event) !== "u" || !step) return;
      remember("undo on arrival", true);
      location.assign(step.page);
    });
    // The server can show every case, also one that has no report on disk.
    for (const row of document.querySelectorAll("#cohort tbody tr[id]:not(:has(a))")) {
      const name = row.querySelector(".case-name");
      const link = document.createElement("a");
      link.href = `./${name.textContent.split("/").map(encodeURIComponent).join("/")}/report.html`;
      name.replaceWith(link);
      link.append(name);
    }
    return;
  }

  const shown = { figures: state.figures, mask: state.mask };
  const viewKey = `view ${state.case}`;
  let queue = Promise.resolve();
  let pending = 0;
  let isLeaving = false;

  function button(text, onClick) {
    const element = Object.assign(document.createElement("button"), { className: "act screen-only", textContent: text });
    element.addEventListener("click", onClick);
    return element;
  }

  function showError(text) {
    Object.assign(byId("review-error"), { textContent: text ?? "", hidden: !text });
  }

  async function ask(path, body) {
    const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
    const response = await fetch(api + path, body && post).catch(() => {
      throw new Error("The review server does not answer, so this was not saved. Start it again, and open its new address.");
    });
    const answer = await response.json().catch(() => ({ error: `The server refused this (${response.status}).` }));
    if (!response.ok) throw new Error(answer.error);
    return answer;
  }

  function leave(address) {
    isLeaving = true;
    if (address) return location.assign(address);
    remember(viewKey, { viewer: window.caseViewer?.state(), scroll: scrollY, isOpen: byId("decisions").open });
    location.reload();
  }

  // Actions are sent in order, so that a note is saved before the verdict that follows it.
  function act(action, details = {}, { thenGoTo, step = { case: state.case, page: location.href } } = {}) {
    pending += 1;
    document.body.classList.add("busy");
    byId("review-status").textContent = "Saving…";
    queue = queue.then(async () => {
      try {
        if (isLeaving) return;
        showError(null);
        const answer = await ask(action, { case: step.case, ...details });
        const steps = remembered("steps") ?? [];
        remember("steps", action === "undo" ? steps : [...steps, step]);
        if (step.case === state.case) state = answer;
        if (thenGoTo) leave(thenGoTo);
      } catch (error) {
        showError(error.message);
      } finally {
        pending -= 1;
        document.body.classList.toggle("busy", pending > 0);
        draw();
      }
    });
  }

  function judge(verdict) {
    const details = { verdict, reviewer: byId("reviewer").value.trim(), mask: shown.mask, seen: state.verdict };
    act("verdict", details, { thenGoTo: byId("next-case").href });
  }

  // The last step of this tab may have been a verdict, after which the page went on to another case.
  function undo() {
    const steps = remembered("steps") ?? [];
    const step = steps.pop() ?? { case: state.case };
    remember("steps", steps);
    act("undo", {}, { step, thenGoTo: step.case === state.case ? null : step.page });
  }

  function decisions() {
    const items = state.points.map((point) => {
      const place = point.ras_mm.map((mm) => mm.toFixed(1)).join(", ");
      const show = button("Show", () => window.caseViewer?.goTo(point.ras_mm));
      return [`${point.kind.replace("_", " ")} at RAS (${place})`, show, button("Remove", () => act("remove_point", point))];
    });
    if (state.z_range_mm) {
      items.push([`Measured only from z = ${state.z_range_mm.join(" to ")} mm`, button("Remove", () => act("range"))]);
    }
    if (state.corrections.length) {
      const discard = button("Go back to the uncorrected mask", () => act("discard_corrections"));
      items.push([`Corrected in ${state.corrections.join(" and ")}`, discard]);
    }
    if (state.verdict) items.push([`The case is ${state.verdict}`, button("Remove", () => act("verdict", { seen: state.verdict }))]);
    return items;
  }

  let drawn;
  function draw() {
    if (isLeaving) return;
    if (state.figures !== shown.figures && (state.has_page || state.error) && !pending) return leave();
    const isBehind = state.figures !== shown.figures;
    document.body.classList.toggle("behind", isBehind);
    byId("verdict")?.setAttribute("hidden", ""); // the bar shows it, and stays current
    const verdict = state.verdict ? state.verdict[0].toUpperCase() + state.verdict.slice(1) : "Not reviewed";
    const status = state.has_lapsed ? "Not reviewed: the mask changed after its verdict" : verdict;
    const meanwhile = state.summary ? `Now: ${state.summary}. The pictures follow…` : "Measuring…";
    if (!pending) byId("review-status").textContent = isBehind || !(state.is_current || state.error) ? meanwhile : status;
    if (drawn === JSON.stringify(state)) return;
    drawn = JSON.stringify(state);
    if (state.error) showError(state.error);
    if (document.activeElement !== byId("note")) byId("note").value = state.review_note ?? "";
    byId("accept").disabled = byId("exclude").disabled = isBehind || !state.is_current;
    const items = decisions().map((parts) => {
      const item = document.createElement("li");
      item.append(...parts);
      return item;
    });
    byId("decision-list").replaceChildren(...items);
    byId("decisions").firstElementChild.textContent = `Points and corrections (${items.length})`;
  }

  async function poll() {
    const asked = state;
    const answer = await ask(`state?case=${encodeURIComponent(state.case)}`).catch(() => null);
    if (answer && !pending && asked === state) {
      state = answer;
      draw();
    }
    setTimeout(poll, document.hidden ? 5 * POLL_MS : POLL_MS);
  }

  for (const element of document.querySelectorAll("[data-kind][data-ras]")) {
    const ras_mm = element.dataset.ras.split(",").map(Number);
    const place = (kind) => () => act("add_point", { kind, ras_mm });
    if (element.dataset.kind === "candidate") element.append(button("Accept as an aneurysm", place("aneurysm")));
    element.append(button(element.dataset.kind === "lesion" ? "Drop this lesion" : "Dismiss", place("not_aneurysm")));
  }

  async function showWholeScan() {
    try {
      byId("review-status").textContent = "Loading the scan…";
      await window.caseViewer.showView(await ask(`whole_scan?case=${encodeURIComponent(state.case)}`), window.caseViewer.ras());
    } catch (error) {
      showError(error.message);
    }
    draw();
  }

  const before = remembered(viewKey);
  sessionStorage.removeItem(viewKey);
  byId("decisions").open = Boolean(before?.isOpen || state.error);
  document.addEventListener("viewer-ready", async () => {
    const viewer = window.caseViewer;
    const place = (kind) => button(POINT_ACTIONS[kind], () => act("add_point", { kind, ras_mm: viewer.ras() }));
    byId("viewer-actions").append(...viewer.pointKinds.map(place), button("Show the whole scan", showWholeScan));
    if (before?.viewer?.view === "added") await showWholeScan();
    if (before?.viewer) await viewer.restore(before.viewer);
    if (before) scrollTo(0, before.scroll);
  });

  const keys = { a: byId("accept"), x: byId("exclude"), u: byId("undo"), n: byId("skip") };
  keys.a.addEventListener("click", () => judge("accepted"));
  keys.x.addEventListener("click", () => judge("excluded"));
  keys.u.addEventListener("click", undo);
  keys.n.addEventListener("click", () => queue.then(() => leave(byId("next-case").href)));
  document.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && event.target.matches("#reviewer, #note")) event.target.blur();
    keys[shortcut(event)]?.click();
  });
  byId("reviewer").value = remembered("reviewer") ?? byId("reviewer").value;
  byId("reviewer").addEventListener("input", () => remember("reviewer", byId("reviewer").value));
  byId("note").addEventListener("change", () => act("note", { note: byId("note").value.trim() }));
  byId("range")?.addEventListener("submit", (event) => {
    event.preventDefault();
    act("range", { z_range_mm: [event.target.low.valueAsNumber, event.target.high.valueAsNumber] });
  });
  const barHeight = () => document.documentElement.style.setProperty("--review-bar", `${byId("review-bar").offsetHeight}px`);
  new ResizeObserver(barHeight).observe(byId("review-bar"));
  addEventListener("pageshow", (event) => event.persisted && location.reload());
  draw();
  poll();
  if (remembered("undo on arrival")) undo();
  remember("undo on arrival", false);
})();
