// Starts NiiVue's two canvases: slices of the scan and the mask, and the surfaces in 3D. viewer.js drives them.
const canvases = (() => {
  const bytes = (base64) => Uint8Array.from(atob(base64), (character) => character.charCodeAt(0)).buffer;
  const CROSSHAIR_ARM_MM = 15;
  const MOST_STRETCH = 1.8; // at a larger scale, NiiVue cuts off the ends of a long aorta that is turned
  const shared = {
    backColor: [0, 0, 0, 1],
    crosshairColor: [1, 0.88, 0.3, 0.8],
    crosshairWidthUnit: "mm",
    dragAndDropEnabled: false,
    loadingText: "",
    logLevel: "error",
    // These keys would change the view behind the controls' back.
    clipPlaneHotKey: "",
    cycleClipPlaneHotKey: "",
    viewModeHotKey: "",
  };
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
    const packed = new Blob([bytes(document.getElementById("niivue").textContent)]).stream();
    const textContent = await new Response(packed.pipeThrough(new DecompressionStream("gzip"))).text();
    document.head.append(Object.assign(document.createElement("script"), { textContent }));
  }

  // NiiVue takes every turn of the wheel and every touch for itself, and the reader could not scroll past it.
  function leaveScrollingToThePage(canvas) {
    const keepFromNiivue = (event) => event.stopPropagation();
    for (const type of ["touchstart", "touchmove", "touchend", "dblclick"]) {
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
      crosshairGap: 24, // in half widths of the line
      fontColor: [1, 1, 1, 1],
    });
    await viewer.attachTo("slices");
    leaveScrollingToThePage(viewer.canvas);
    return viewer;
  }

  async function startSurfaces(meshes) {
    const viewer = new niivue.Niivue({ ...shared, isOrientCube: true, show3Dcrosshair: true });
    await viewer.attachTo("surfaces");
    viewer.setSliceType(viewer.sliceTypeRender);
    for (const { mz3, colour, opacity } of meshes) {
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

  async function start(meshes) {
    await loadNiivue();
    return { slices: await startSlices(), surfaces: meshes.length ? await startSurfaces(meshes) : null };
  }

  async function loadView(slices, view, colours) {
    while (slices.volumes.length) slices.removeVolume(slices.volumes.at(-1));
    await slices.loadFromArrayBuffer(bytes(view.scan), "scan.nii.gz");
    await slices.loadFromArrayBuffer(bytes(view.mask), "mask.nii.gz");
    const channel = (part) => [0, ...colours.map((colour) => colour[part])];
    const labels = channel(0).map((_, label) => label);
    const opacities = labels.map((label) => (label ? 255 : 0));
    slices.volumes[1].setColormapLabel({ R: channel(0), G: channel(1), B: channel(2), A: opacities, I: labels });
  }

  // Puts the 3D crosshair at a place. With a reach in mm it shows only what lies that near, and turns about the place.
  function aim(surfaces, ras, reach) {
    // NiiVue takes the pivot, the scale and the crosshair's length from this one method, and has no setting for them.
    const whole = niivue.Niivue.prototype.sceneExtentsMinMax.call(surfaces);
    const low = ras.map((mm, axis) => (reach ? mm - reach : Math.min(mm - CROSSHAIR_ARM_MM, whole[0][axis])));
    const high = ras.map((mm, axis) => (reach ? mm + reach : Math.max(mm + CROSSHAIR_ARM_MM, whole[1][axis])));
    const size = high.map((mm, axis) => mm - low[axis]);
    surfaces.sceneExtentsMinMax = () => [low, high, size];
    surfaces.scene.crosshairPos = surfaces.mm2frac(ras);
    surfaces.opts.crosshairWidth = Math.hypot(...size) / 200;
    if (surfaces.crosshairs3D) surfaces.crosshairs3D.mm = []; // or it would keep its old length
    // NiiVue's own scale crops a long aorta. At 0.8 it fits the pane's shorter side, and a tall pane has room for more.
    const tallness = Math.max(1, surfaces.canvas.height / surfaces.canvas.width);
    const slimness = Math.hypot(...size) / Math.hypot(size[0], size[1]);
    surfaces.setScale(reach ? 1.2 : 0.8 * Math.min(tallness, slimness, MOST_STRETCH));
  }

  return { start, loadView, aim, OUTLINE_SHADER };
})();
