// Starts two NiiVue canvases from the data in the page: slices of the scan and mask, and the surfaces in 3D.
(async () => {
  const section = document.getElementById("viewer");
  const status = document.getElementById("viewer-status");
  if (!document.createElement("canvas").getContext("webgl2")) return;

  const data = JSON.parse(document.getElementById("viewer-data").textContent);
  const bytes = (base64) => Uint8Array.from(atob(base64), (character) => character.charCodeAt(0)).buffer;
  const shared = { backColor: [0, 0, 0, 1], dragAndDropEnabled: false, loadingText: "", logLevel: "error" };

  async function showSlices() {
    const viewer = new niivue.Niivue({
      ...shared,
      isRadiologicalConvention: true,
      sagittalNoseLeft: true,
      multiplanarPadPixels: 6,
      multiplanarShowRender: niivue.SHOW_RENDER.NEVER,
      crosshairColor: [1, 0.88, 0.3, 0.8],
      crosshairWidth: 0.4,
      crosshairGap: 12,
      fontColor: [1, 1, 1, 1],
    });
    await viewer.attachTo("slices");
    const channel = (index) => [0, ...data.colours.map((colour) => colour[index])];
    await viewer.loadFromArrayBuffer(bytes(data.scan), "scan.nii.gz");
    await viewer.loadFromArrayBuffer(bytes(data.mask), "mask.nii.gz");
    const [scan, mask] = viewer.volumes;
    [scan.cal_min, scan.cal_max] = data.window;
    const labels = channel(0).map((_, label) => label);
    const opacities = labels.map((label) => (label ? 255 : 0));
    mask.setColormapLabel({ R: channel(0), G: channel(1), B: channel(2), A: opacities, I: labels });
    viewer.setOpacity(1, data.maskOpacity);

    const goTo = (target) => {
      viewer.scene.crosshairPos = viewer.mm2frac(target.ras);
      viewer.drawScene();
    };
    for (const target of data.targets) {
      const button = Object.assign(document.createElement("button"), { textContent: target.name });
      button.addEventListener("click", () => goTo(target));
      document.getElementById("targets").append(button);
    }
    if (data.targets.length) goTo(data.targets[0]);
    return viewer;
  }

  async function showSurfaces() {
    const viewer = new niivue.Niivue({ ...shared, isOrientCube: true, show3Dcrosshair: false });
    await viewer.attachTo("surfaces");
    viewer.setSliceType(viewer.sliceTypeRender);
    for (const { mz3, colour, opacity } of data.meshes) {
      const rgba = new Uint8Array([...colour, 255]);
      viewer.addMesh(await niivue.NVMesh.readMesh(bytes(mz3), "surface.mz3", viewer.gl, opacity, rgba));
    }
    viewer.volScaleMultiplier = 0.8; // NiiVue's own zoom crops a long aorta
    viewer.setRenderAzimuthElevation(180, 0); // from the front
    return viewer;
  }

  try {
    section.classList.add("started");
    window.viewers = { slices: await showSlices(), surfaces: await showSurfaces() };
    status.textContent = "Click or scroll to move through the slices, and drag to turn the surfaces. The viewer shows a resampled copy; the measures come from the original mask.";
    section.classList.add("ready");
  } catch (error) {
    section.classList.remove("started");
    status.textContent = `The viewer could not start (${error.message}). Everything above works without it.`;
  }
})();
