// Starts two NiiVue canvases from the data in the page: slices of the scan and mask, and the surfaces in 3D.
(async () => {
  const element = (id) => document.getElementById(id);
  const section = element("viewer");
  const status = element("viewer-status");
  if (!document.createElement("canvas").getContext("webgl2")) return;

  const data = JSON.parse(element("viewer-data").textContent);
  const bytes = (base64) => Uint8Array.from(atob(base64), (character) => character.charCodeAt(0)).buffer;
  const shared = { backColor: [0, 0, 0, 1], dragAndDropEnabled: false, loadingText: "", logLevel: "error" };
  const ZOOM_STEP = 1.5;
  const MOST_ZOOM = ZOOM_STEP ** 6;
  const SURFACE_ZOOM = 0.8; // NiiVue's own crops a long aorta
  const PLANES = ["MULTIPLANAR", "AXIAL", "CORONAL", "SAGITTAL"];
  const FROM_THE_FRONT = [180, 0];
  // NiiVue outlines a mask in 3D, which fills any slice that grazes it. This outlines it within the slice.
  const OUTLINE_SHADER = `#version 300 es
    precision highp float;
    uniform highp sampler3D volume, overlay;
    in vec3 texPos;
    out vec4 color;
    int labelAt(vec3 place) {
      vec4 mask = texture(overlay, place);
      return mask.a < 0.5 ? 0 : mask.r > mask.b ? 1 : 2;
    }
    void main() {
      vec3 across = 1.5 * dFdx(texPos), up = 1.5 * dFdy(texPos);
      int own = labelAt(texPos);
      ivec4 around = ivec4(labelAt(texPos + across), labelAt(texPos - across), labelAt(texPos + up), labelAt(texPos - up));
      vec4 mask = texture(overlay, texPos);
      color = vec4(own > 0 && around != ivec4(own) ? mask.rgb / mask.a : texture(volume, texPos).rgb, 1.0);
    }`;

  async function loadNiivue() {
    const packed = new Blob([bytes(element("niivue").textContent)]).stream();
    const textContent = await new Response(packed.pipeThrough(new DecompressionStream("gzip"))).text();
    document.head.append(Object.assign(document.createElement("script"), { textContent }));
  }

  // NiiVue takes every turn of the wheel and every touch for itself, and the reader could not scroll past it.
  function leaveScrollingToThePage(canvas) {
    const keepFromNiivue = (event) => event.stopPropagation();
    for (const type of ["touchstart", "touchmove", "touchend"]) {
      canvas.parentElement.addEventListener(type, keepFromNiivue, { capture: true, passive: true });
    }
    const onWheel = (event) => {
      if (!event.isTrusted) return;
      keepFromNiivue(event);
      if (!event.shiftKey) return;
      event.preventDefault();
      const { clientX, clientY, deltaX, deltaY } = event; // with Shift, some systems turn the wheel sideways
      canvas.dispatchEvent(new WheelEvent("wheel", { clientX, clientY, deltaY: deltaY || deltaX }));
    };
    canvas.parentElement.addEventListener("wheel", onWheel, { capture: true, passive: false });
  }

  async function startSlices() {
    const viewer = new niivue.Niivue({
      ...shared,
      isRadiologicalConvention: true,
      isSliceMM: true,
      sagittalNoseLeft: true,
      dragMode: niivue.DRAG_MODE.none, // the controls alone set the window and the zoom
      multiplanarPadPixels: 6,
      multiplanarShowRender: niivue.SHOW_RENDER.NEVER,
      crosshairColor: [1, 0.88, 0.3, 0.8],
      crosshairWidthUnit: "mm",
      crosshairGap: 24, // in half widths of the line
      fontColor: [1, 1, 1, 1],
    });
    await viewer.attachTo("slices");
    viewer.canvas.parentElement.addEventListener("dblclick", (event) => event.stopPropagation(), { capture: true });
    leaveScrollingToThePage(viewer.canvas);
    return viewer;
  }

  async function startSurfaces() {
    const viewer = new niivue.Niivue({ ...shared, isOrientCube: true, show3Dcrosshair: false });
    await viewer.attachTo("surfaces");
    viewer.setSliceType(viewer.sliceTypeRender);
    for (const { mz3, colour, opacity } of data.meshes) {
      const rgba = new Uint8Array([...colour, 255]);
      viewer.addMesh(await niivue.NVMesh.readMesh(bytes(mz3), "surface.mz3", viewer.gl, opacity, rgba));
    }
    leaveScrollingToThePage(viewer.canvas);
    viewer.canvas.addEventListener("pointermove", ({ pointerType, movementX }) => {
      const { renderAzimuth, renderElevation } = viewer.scene;
      if (pointerType === "touch") viewer.setRenderAzimuthElevation(renderAzimuth + movementX, renderElevation);
    });
    return viewer;
  }

  async function connect(slices, surfaces) {
    const crosshair = () => Array.from(slices.frac2mm(slices.scene.crosshairPos)).slice(0, 3);
    const targets = new Map(data.targets.map((target) => [target.name, target]));
    let view = null;
    let zoom = 1;

    function showPoint() {
      if (!element("point-line")) return;
      const name = /[",\n]/.test(data.case) ? `"${data.case.replaceAll('"', '""')}"` : data.case;
      element("point-line").value = [name, element("point-kind").value, ...crosshair().map((mm) => mm.toFixed(2))].join();
      element("copy").textContent = "Copy";
    }

    function restyle() {
      const style = element("mask-style").value;
      const [scan] = slices.volumes;
      [scan.cal_min, scan.cal_max] = data.windows[element("window")?.selectedIndex ?? 0].hu;
      slices.volumes[1].opacity = { Filled: data.maskOpacity, Outline: 1, Hidden: 0 }[style];
      slices.setSliceType(niivue.SLICE_TYPE[PLANES[element("planes").selectedIndex]]);
      slices.setCustomSliceShader(style === "Outline" ? OUTLINE_SHADER : "");
    }

    // NiiVue pans before it scales, and scales about the world's origin.
    function setZoom(wanted) {
      zoom = Math.min(Math.max(wanted, 1), MOST_ZOOM);
      const middle = slices.frac2mm([0.5, 0.5, 0.5]);
      const centre = zoom > 1.01 ? crosshair() : middle;
      const [low, high] = [0, 1].map((end) => slices.frac2mm([end, end, end]));
      const shownMm = Math.max(...[0, 1, 2].map((axis) => high[axis] - low[axis])) / zoom;
      slices.setCrosshairWidth(shownMm / 220);
      slices.setPan2Dxyzmm([...[0, 1, 2].map((axis) => middle[axis] - zoom * centre[axis]), zoom]);
      surfaces?.setScale(SURFACE_ZOOM * zoom);
    }

    function stepSlice(way) {
      const axis = { SAGITTAL: 0, CORONAL: 1 }[PLANES[element("planes").selectedIndex]] ?? 2;
      slices.moveCrosshairInVox(...[0, 1, 2].map((own) => (own === axis ? way : 0)));
    }

    async function load(index) {
      while (slices.volumes.length) slices.removeVolume(slices.volumes.at(-1));
      await slices.loadFromArrayBuffer(bytes(data.views[index].scan), "scan.nii.gz");
      await slices.loadFromArrayBuffer(bytes(data.views[index].mask), "mask.nii.gz");
      const channel = (part) => [0, ...data.colours.map((colour) => colour[part])];
      const labels = channel(0).map((_, label) => label);
      const opacities = labels.map((label) => (label ? 255 : 0));
      slices.volumes[1].setColormapLabel({ R: channel(0), G: channel(1), B: channel(2), A: opacities, I: labels });
      view = index;
      restyle();
    }

    async function goTo(target) {
      if (target.view !== view) await load(target.view);
      slices.scene.crosshairPos = target.ras ? slices.mm2frac(target.ras) : [0.5, 0.5, 0.5];
      setZoom(zoom);
      showPoint();
    }

    async function reset() {
      for (const select of section.querySelectorAll("select")) select.selectedIndex = 0;
      zoom = 1;
      surfaces?.setRenderAzimuthElevation(...FROM_THE_FRONT);
      await goTo(data.targets[0] ?? { view: 0 });
      restyle();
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

    // One action at a time, as a second click may come while a view still loads.
    let queue = reset();
    function on(control, type, action) {
      control?.addEventListener(type, () => {
        section.ariaBusy = true;
        const own = (queue = queue.then(action).then(() => (section.ariaBusy = queue !== own)));
      });
    }
    await queue;
    on(element("planes"), "change", restyle);
    on(element("mask-style"), "change", restyle);
    on(element("window"), "change", restyle);
    on(element("point-kind"), "change", showPoint);
    on(element("zoom-in"), "click", () => setZoom(zoom * ZOOM_STEP));
    on(element("zoom-out"), "click", () => setZoom(zoom / ZOOM_STEP));
    on(element("slice-up"), "click", () => stepSlice(1));
    on(element("slice-down"), "click", () => stepSlice(-1));
    on(element("whole"), "click", () => goTo({ view: 0, ras: crosshair() }));
    on(element("reset"), "click", reset);
    element("copy")?.addEventListener("click", copy);
    slices.onLocationChange = showPoint;
    for (const target of data.targets.filter(({ inline }) => !inline)) {
      const button = Object.assign(document.createElement("button"), { textContent: target.name });
      on(button, "click", () => goTo(target));
      element("targets").append(button);
    }
    for (const button of document.querySelectorAll("button.jump")) {
      button.hidden = false;
      on(button, "click", () => goTo(targets.get(button.dataset.target)).then(() => section.scrollIntoView()));
    }
  }

  try {
    section.classList.add("started");
    await loadNiivue();
    window.viewers = { slices: await startSlices(), surfaces: data.meshes.length ? await startSurfaces() : null };
    await connect(viewers.slices, viewers.surfaces);
    status.textContent = "Click to place the crosshair, hold Shift and scroll to move through the slices, and drag to turn the surfaces. The viewer shows a resampled copy; the measures come from the original mask.";
    section.classList.add("ready");
  } catch (error) {
    section.classList.remove("started");
    status.textContent = `The viewer could not start (${error.message}). Everything above works without it.`;
  }
})();
