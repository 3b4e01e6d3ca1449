// The queue of images. An item is waiting, working, done or failed.

import { checkSize, fetchOriginal, fetchResult, getHealth, RequestError } from "./api.js";
import { form, getFileName, getQuery, showModels, updateControls } from "./options.js";
import { showItem } from "./viewer.js";
import { createZip } from "./zip.js";

const MAX_PARALLEL_REQUESTS = 2;
const NO_SUBJECT = "No subject was found in this image. Try a lower threshold.";
const getElement = (id) => document.getElementById(id);
const items = [];
let selectedItem = null;

const getItems = (state) => items.filter((item) => item.state === state);

function addFiles(files) {
  const newItems = [...files].map((file) => {
    const element = getElement("queue-item").content.firstElementChild.cloneNode(true);
    const item = { name: file.name, element, boundingBox: "", state: "waiting", message: "" };
    // A copy in memory stays readable when the file is moved. A file over the limit is never read.
    item.content = checkSize(file).catch(ignoreIfRetryable).then(() => copyFile(file));
    item.content.catch(() => {});
    element.querySelector(".name").textContent = file.name;
    element.querySelector("button").addEventListener("click", () => selectItem(item));
    return item;
  });
  items.push(...newItems);
  getElement("queue").append(...newItems.map((item) => item.element));
  selectItem(newItems[0] ?? selectedItem);
}

function ignoreIfRetryable(error) {
  if (!error.isRetryable) throw error;
}

async function copyFile(file) {
  try {
    return new Blob([await file.arrayBuffer()]);
  } catch {
    throw new RequestError("This file cannot be read. Choose image files rather than a directory.");
  }
}

function selectItem(item) {
  selectedItem = item;
  update();
}

function resetItem(item) {
  item.controller?.abort();
  URL.revokeObjectURL(item.resultUrl);
  Object.assign(item, { state: "waiting", message: "", result: null, resultUrl: null, isRetryable: false });
}

async function processItem(item) {
  const { signal } = (item.controller = new AbortController());
  Object.assign(item, { state: "working", message: "Working…" });
  let outcome;
  try {
    const content = await item.content;
    showModels((await getHealth()).models);
    await checkSize(content);
    item.originalUrl ??= URL.createObjectURL(await fetchOriginal(content, signal));
    update();
    const query = getQuery(item.boundingBox);
    const { image, hasSubject } = await fetchResult(content, query, signal);
    const fileName = getFileName(item.name, query);
    outcome = { state: "done", message: hasSubject ? "" : NO_SUBJECT, result: image, hasSubject, fileName };
  } catch (error) {
    outcome = { state: "failed", message: error.message, isRetryable: error.isRetryable };
  }
  if (signal.aborted) return;
  Object.assign(item, outcome, { resultUrl: outcome.result && URL.createObjectURL(outcome.result) });
  update();
}

function getStateLabel(item) {
  if (item.state === "done") return item.hasSubject ? "Done" : "No subject";
  return { waiting: "Waiting", working: "Working…", failed: "Failed" }[item.state];
}

function update() {
  while (getItems("working").length < MAX_PARALLEL_REQUESTS && getItems("waiting").length) {
    processItem(selectedItem?.state === "waiting" ? selectedItem : getItems("waiting")[0]);
  }
  for (const item of items) {
    item.element.className = item.state;
    item.element.querySelector("button").ariaCurrent = item === selectedItem;
    item.element.querySelector(".state").textContent = getStateLabel(item);
    const thumbnail = item.element.querySelector("img");
    const url = item.resultUrl ?? item.originalUrl;
    thumbnail.style.visibility = url ? "" : "hidden";
    if (url && thumbnail.src !== url) thumbnail.src = url;
  }
  const [doneCount, failedCount] = ["done", "failed"].map((state) => getItems(state).length);
  getElement("queue-section").hidden = !items.length;
  Object.assign(getElement("progress"), { max: items.length || 1, value: doneCount + failedCount });
  getElement("summary").textContent = `${doneCount} of ${items.length} done${failedCount ? `, ${failedCount} failed` : ""}`;
  getElement("retry").hidden = !items.some((item) => item.isRetryable);
  getElement("download-all").disabled = !doneCount || doneCount + failedCount < items.length;
  showItem(selectedItem);
}

function reprocessItems(changedItems) {
  changedItems.forEach(resetItem);
  update();
}

function removeSelectedItem() {
  const index = items.indexOf(selectedItem);
  const [item] = items.splice(index, 1);
  resetItem(item);
  URL.revokeObjectURL(item.originalUrl);
  item.element.remove();
  selectItem(items[index] ?? items.at(-1) ?? null);
}

async function downloadAll() {
  const files = new Map();
  const usedNames = new Set();
  for (const { fileName, result } of getItems("done")) {
    let name = fileName;
    for (let number = 2; usedNames.has(name.toLowerCase()); number++) name = fileName.replace(/\.\w+$/, `-${number}$&`);
    usedNames.add(name.toLowerCase());
    files.set(name, result);
  }
  const link = document.createElement("a");
  link.download = getFileName("images.zip", getQuery("")).replace(/\w+$/, "zip");
  link.href = URL.createObjectURL(await createZip(files));
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

getElement("file").addEventListener("change", (event) => {
  addFiles(event.target.files);
  event.target.value = ""; // so that choosing the same file again is a change
});
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  event.preventDefault();
  addFiles(event.dataTransfer.files);
});
form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("change", () => {
  updateControls();
  reprocessItems(items);
});
getElement("bounding-box").addEventListener("change", (event) => {
  selectedItem.boundingBox = event.target.value.replaceAll(" ", "");
  reprocessItems([selectedItem]);
});
getElement("retry").addEventListener("click", () => reprocessItems(items.filter((item) => item.isRetryable)));
getElement("remove").addEventListener("click", removeSelectedItem);
getElement("download-all").addEventListener("click", downloadAll);
addEventListener("pageshow", updateControls);

updateControls();
getHealth().then((health) => showModels(health.models), ignoreIfRetryable);
