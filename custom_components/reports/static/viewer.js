// The viewer's controls. It offers window.caseViewer to other scripts, and then sends the event "viewer-ready".
(async () => {
  const element = (id) => document.getElementById(id);
  const [panel, status] = [element("viewer"), element("viewer-status")];
  const data = JSON.parse(element("viewer-data").textContent);
  const ZOOM_STEP = 1.5;
  const MOST_ZOOM = ZOOM_STEP ** 6;
  const PLANES = ["MULTIPLANAR", "AXIAL", "CORONAL", "SAGITTAL"];
  const FROM_THE_FRONT = [180, 0];
  const NEAR_MM = 3; // the crosshair is still at a place when it is this near
  const AROUND_LESION_MM = 8; // how much of its artery the 3D pane shows
  const ROOM_FOR_BOTH = "(min-width: 100em) and (orientation: landscape)";
  const selects = { planes: element("planes"), mask: element("mask-style"), window: element("window") };

  const isOpen = () => document.documentElement.classList.contains("viewing");
  const setOpen = (open) => document.documentElement.classList.toggle("viewing", open);
  const distance = (a, b) => Math.hypot(...a.map((mm, axis) => mm - b[axis]));
  const signed = (value, digits) => (Number(value.toFixed(digits)) + 0).toFixed(digits).replace("-", "−");
  // How far a place lies inside a view. It is negative outside.
  const depthIn = ({ bounds: [low, high] }, ras) => Math.min(...ras.flatMap((mm, axis) => [mm - low[axis], high[axis] - mm]));

  element("open-viewer").addEventListener("click", () => setOpen(true));
  element("close-viewer").addEventListener("click", () => setOpen(false));
  document.addEventListener("keydown", ({ key }) => key === "Escape" && setOpen(false));

  async function connect({ slices, surfaces }) {
    const [region, ...closeUps] = data.views;
    const crosshair = () => Array.from(slices.frac2mm(slices.scene.crosshairPos)).slice(0, 3);
    const buttons = new Map();
    let view = null;
    let added = null; // the view that another script gave
    let zoom = 1;
    let destination = null; // set while a view loads, when NiiVue has no crosshair to ask for
    let visited = null; // the place that a button last led to
    let chosenKind = null; // it lasts until the next such place

    // An added view stays for as long as it holds the place. Otherwise it is the close-up that holds it best, if any.
    function viewFor(ras) {
      if (view === added && added && depthIn(added, ras) >= 0) return added;
      const holding = closeUps.filter((one) => depthIn(one, ras) >= NEAR_MM);
      const best = holding.sort((a, b) => depthIn(b, ras) - depthIn(a, ras))[0];
      return best ?? (added && depthIn(region, ras) < 0 ? added : region);
    }

    function targetAt(ras) {
      const near = data.targets.filter((one) => distance(one.ras, ras) <= Math.max(one.size_mm / 2, NEAR_MM));
      return near.sort((a, b) => distance(a.ras, ras) - distance(b.ras, ras))[0];
    }

    function density(hu) {
      const [low, high] = data.storedHu;
      if (hu < low + 1) return `${signed(low, 0)} HU or less`;
      return hu > high - 1 ? `${signed(high, 0)} HU or more` : `about ${signed(hu, 0)} HU`;
    }

    function showLine(ras, label) {
      if (!element("point-line")) return;
      const kind = chosenKind ?? (label ? data.pointKinds.inside : data.pointKinds.outside) ?? "";
      const name = /[",\n]/.test(data.case) ? `"${data.case.replaceAll('"', '""')}"` : data.case;
      element("point-kind").value = kind;
      element("point-line").value = kind && [name, kind, ...ras.map((mm) => mm.toFixed(2))].join();
      Object.assign(element("copy"), { textContent: "Copy", disabled: !kind });
    }

    // Says where the crosshair is, and brings the line for --points and the 3D pane there.
    function showPlace() {
      const ras = crosshair();
      const target = targetAt(ras);
      const isInside = depthIn(view, ras) >= 0;
      const [hu, label] = isInside ? slices.volumes.map((volume) => volume.getValue(...volume.mm2vox(ras))) : [];
      const name = visited && distance(visited.ras, ras) <= NEAR_MM ? visited.name : target?.name;
      const facts = [`RAS ${ras.map((mm) => signed(mm, 1)).join(", ")} mm`];
      if (!isInside) facts.push("outside the part of the scan that this report holds");
      else facts.push(data.storedHu && density(hu), label ? "in the mask" : "not in the mask", `${view.stepMm.toFixed(1)} mm voxels`);
      element("place-name").textContent = name ?? "Crosshair";
      element("place").textContent = facts.filter(Boolean).join(" · ");
      for (const [own, button] of buttons) button.setAttribute("aria-current", own === name);
      showLine(ras, label);
      if (!surfaces) return;
      const halfRegion = distance(...region.bounds) / 4;
      const lesionReach = label && target?.size_mm && target.size_mm / 2 + AROUND_LESION_MM;
      canvases.aim(surfaces, ras, (lesionReach || (zoom > 1 ? halfRegion : 0)) / zoom);
    }

    function restyle() {
      const style = selects.mask.value;
      const [scan, mask] = slices.volumes;
      [scan.cal_min, scan.cal_max] = data.windows[selects.window.selectedIndex].hu;
      mask.opacity = { Filled: data.maskOpacity, Outline: 1, Hidden: 0 }[style];
      slices.setSliceType(niivue.SLICE_TYPE[PLANES[selects.planes.selectedIndex]]);
      slices.setCustomSliceShader(style === "Outline" ? canvases.OUTLINE_SHADER : "");
    }

    // NiiVue pans before it scales, and scales about the world's origin.
    function setZoom(wanted) {
      zoom = wanted < 1.01 ? 1 : Math.min(wanted, MOST_ZOOM);
      const middle = slices.frac2mm([0.5, 0.5, 0.5]);
      const centre = zoom > 1 ? crosshair() : middle;
      const [low, high] = view.bounds;
      slices.setCrosshairWidth(Math.max(...high.map((mm, axis) => mm - low[axis])) / zoom / 220);
      slices.setPan2Dxyzmm([...[0, 1, 2].map((axis) => middle[axis] - zoom * centre[axis]), zoom]);
      showPlace();
    }

    function stepSlice(way) {
      const axis = { SAGITTAL: 0, CORONAL: 1 }[PLANES[selects.planes.selectedIndex]] ?? 2;
      slices.moveCrosshairInVox(...[0, 1, 2].map((own) => (own === axis ? way : 0)));
    }

    async function move(ras, wanted = viewFor(ras)) {
      destination = ras;
      if (wanted !== view) {
        await canvases.loadView(slices, wanted, data.colours);
        view = wanted;
        restyle();
        element("whole").hidden = view === region;
      }
      slices.scene.crosshairPos = slices.mm2frac(ras);
      destination = null;
      setZoom(zoom);
    }

    // A kind that was chosen for one place must not be carried to the next.
    async function visit(place, wanted) {
      [visited, chosenKind] = [place.name ? place : null, place.kind ?? null];
      await move(place.ras, wanted);
      if (isOpen()) buttons.get(place.name)?.scrollIntoView({ block: "nearest", inline: "nearest" });
    }

    // It leaves the crosshair and the kind alone, so that it never changes the point.
    function reset() {
      for (const select of Object.values(selects)) select.selectedIndex = 0;
      surfaces?.setRenderAzimuthElevation(...FROM_THE_FRONT);
      restyle();
      setZoom(1);
    }

    async function copy() {
      element("point-line").select();
      try {
        await navigator.clipboard.writeText(element("point-line").value);
        element("copy").textContent = "Copied";
      } catch {
        element("copy").textContent = "Press Ctrl+C";
      }
    }

    const ras = () => (destination ? [...destination] : crosshair());
    const state = () => ({
      place: ras(),
      view: view === region ? "region" : view === added ? "added" : "close-up",
      zoom,
      ...Object.fromEntries(Object.entries(selects).map(([key, select]) => [key, select.value])),
      turn: surfaces ? [surfaces.scene.renderAzimuth, surfaces.scene.renderElevation] : FROM_THE_FRONT,
      open: isOpen(),
    });

    // The report may have been written again since, so a view is found by its place and not by its number.
    async function restore(saved) {
      setOpen(saved.open);
      for (const [key, select] of Object.entries(selects)) select.value = saved[key] ?? select.value;
      surfaces?.setRenderAzimuthElevation(...(saved.turn ?? FROM_THE_FRONT));
      zoom = saved.zoom;
      await visit({ ras: saved.place }, saved.view === "region" && depthIn(region, saved.place) >= 0 ? region : undefined);
      restyle();
    }

    // One action at a time, as a second click may come while a view still loads.
    let queue = Promise.resolve();
    function inTurn(action) {
      panel.ariaBusy = true;
      const done = queue.then(action);
      const own = (queue = done.catch(() => {}).then(() => (panel.ariaBusy = queue !== own)));
      return done;
    }
    function show(place, wanted) {
      setOpen(true);
      return inTurn(() => visit(place, wanted));
    }
    const on = (control, type, action) => control?.addEventListener(type, () => inTurn(action));

    for (const target of data.targets) {
      const button = Object.assign(document.createElement("button"), { textContent: target.name });
      button.addEventListener("click", () => show(target));
      buttons.set(target.name, button);
    }
    element("targets").append(...buttons.values());
    const middle = region.bounds[0].map((mm, axis) => (mm + region.bounds[1][axis]) / 2);
    surfaces?.setRenderAzimuthElevation(...FROM_THE_FRONT);
    await visit(data.targets[0] ?? { ras: middle }, data.targets.length ? undefined : region);

    for (const select of Object.values(selects)) on(select, "change", restyle);
    element("point-kind")?.addEventListener("change", ({ target }) => {
      chosenKind = target.value;
      inTurn(showPlace);
    });
    on(element("zoom-in"), "click", () => setZoom(zoom * ZOOM_STEP));
    on(element("zoom-out"), "click", () => setZoom(zoom / ZOOM_STEP));
    on(element("slice-up"), "click", () => stepSlice(1));
    on(element("slice-down"), "click", () => stepSlice(-1));
    on(element("whole"), "click", () => move(crosshair(), region));
    on(element("reset"), "click", reset);
    element("copy")?.addEventListener("click", copy);
    slices.onLocationChange = () => destination || showPlace();
    for (const button of document.querySelectorAll("button.jump")) {
      button.hidden = false;
      button.addEventListener("click", () => {
        const wasOpen = isOpen();
        show({ name: button.dataset.name, ras: button.dataset.place.split(",").map(Number) });
        // Opening the viewer takes room from the report, which moves what the reader was looking at.
        if (!wasOpen) button.closest("li, tr, section").scrollIntoView();
      });
    }
    return {
      pointKinds: data.pointKinds.names,
      ras,
      state,
      goTo: (place) => show({ ras: place }),
      restore: (saved) => inTurn(() => restore(saved)),
      showView: (given, place) => show({ ras: place ?? ras() }, (added = given)),
    };
  }

  if (!document.createElement("canvas").getContext("webgl2")) return;
  try {
    panel.classList.add("started");
    setOpen(matchMedia(ROOM_FOR_BOTH).matches);
    status.textContent = "Click to place the crosshair. Shift and the wheel move through the slices. Drag to turn the surfaces. This is a resampled copy; the measures come from the original.";
    window.viewers = await canvases.start(data.meshes);
    window.caseViewer = await connect(viewers);
  } catch (error) {
    panel.classList.remove("started");
    status.textContent = `The viewer could not start (${error.message}). The rest of the report works without it.`;
    return;
  }
  panel.classList.add("ready");
  document.dispatchEvent(new Event("viewer-ready"));
})();
