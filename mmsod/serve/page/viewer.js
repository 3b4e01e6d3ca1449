// The selected image's result and original, which zoom and scroll together, and its bounding box.

const getElement = (id) => document.getElementById(id);
const panes = [...document.querySelectorAll(".pane")];
const [original, frame, boxField, drawButton] = ["original", "original-frame", "bounding-box", "draw-box"].map(getElement);

function showImage(image, url) {
  image.hidden = !url;
  if (url && image.src !== url) image.src = url;
}

export function showItem(item) {
  getElement("viewer").hidden = !item;
  if (!item) return;
  getElement("name").textContent = item.name;
  Object.assign(getElement("message"), { textContent: item.message, className: item.state });
  showImage(original, item.originalUrl);
  showImage(getElement("result"), item.resultUrl);
  const download = getElement("download");
  download.hidden = !item.resultUrl;
  if (item.resultUrl) Object.assign(download, { href: item.resultUrl, download: item.fileName });
  if (document.activeElement !== boxField && !dragStart) boxField.value = item.boundingBox;
  showBox();
}

function showBox() {
  const [left, top, right, bottom] = boxField.value.split(",").map(Number);
  const { naturalWidth: width, naturalHeight: height } = original;
  const box = getElement("box");
  box.hidden = original.hidden || !(left < right && top < bottom);
  const insets = [top / height, 1 - right / width, 1 - bottom / height, left / width];
  box.style.inset = insets.map((inset) => `${100 * Math.max(inset, 0)}%`).join(" ");
}

function getCenter(pane) {
  const x = (pane.scrollLeft + pane.clientWidth / 2) / pane.scrollWidth;
  return [x, (pane.scrollTop + pane.clientHeight / 2) / pane.scrollHeight];
}

const scriptedScrolls = new Set();

function setCenter(pane, [x, y]) {
  const { scrollLeft, scrollTop } = pane;
  pane.scrollTo(x * pane.scrollWidth - pane.clientWidth / 2, y * pane.scrollHeight - pane.clientHeight / 2);
  if (pane.scrollLeft !== scrollLeft || pane.scrollTop !== scrollTop) scriptedScrolls.add(pane);
}

for (const [index, pane] of panes.entries()) {
  const image = pane.querySelector("img");
  image.addEventListener("load", () => {
    pane.style.setProperty("--aspect-ratio", image.naturalWidth / image.naturalHeight);
    setCenter(pane, getCenter(panes[1 - index]));
    showBox();
  });
  pane.addEventListener("scroll", () => scriptedScrolls.delete(pane) || setCenter(panes[1 - index], getCenter(pane)));
}

getElement("zoom").addEventListener("input", (event) => {
  const center = getCenter(panes[1]);
  getElement("panes").style.setProperty("--zoom", event.target.value);
  for (const pane of panes) setCenter(pane, center);
});

let dragStart = null;

function getImagePoint(event) {
  const { left, top, width, height } = original.getBoundingClientRect();
  const scale = (fraction, length) => Math.round(Math.min(Math.max(fraction, 0), 1) * length);
  return [scale((event.clientX - left) / width, original.naturalWidth), scale((event.clientY - top) / height, original.naturalHeight)];
}

function setDrawing(isDrawing) {
  drawButton.ariaPressed = frame.classList.toggle("drawing", isDrawing);
}

function commitBox(value) {
  boxField.value = value;
  boxField.dispatchEvent(new Event("change"));
}

drawButton.addEventListener("click", () => setDrawing(drawButton.ariaPressed !== "true"));
getElement("clear-box").addEventListener("click", () => commitBox(""));
frame.addEventListener("pointerdown", (event) => {
  if (!frame.classList.contains("drawing")) return;
  dragStart = getImagePoint(event);
  frame.setPointerCapture(event.pointerId);
});
frame.addEventListener("pointermove", (event) => {
  if (!dragStart) return;
  const end = getImagePoint(event);
  boxField.value = [Math.min, Math.max].flatMap((select) => [0, 1].map((axis) => select(dragStart[axis], end[axis]))).join(",");
  showBox();
});
frame.addEventListener("lostpointercapture", () => {
  dragStart = null;
  setDrawing(false);
  commitBox(getElement("box").hidden ? "" : boxField.value);
});
