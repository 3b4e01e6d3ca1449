// The options form, as a query and as part of a file name.

export const form = document.getElementById("options");
const fields = form.elements;

// A disabled control is hidden, and left out of the query.
export function updateControls() {
  const isCutout = fields.output.value === "cutout";
  const background = isCutout ? fields.background.value : "";
  fields.background.disabled = !isCutout;
  fields.color.disabled = background !== "color";
  fields.blur_radius.disabled = background !== "blur";
  fields.feather_radius.disabled = !isCutout && fields.output.value !== "alpha";
  fields.margin.disabled = !fields.crop.checked && !fields.canvas_size.value;
  const isTransparent = isCutout && !background;
  if (isTransparent && fields.format.value === "jpg") {
    // JPEG has no transparency, so whichever of the two was not just chosen gives way.
    if (document.activeElement === fields.background) fields.format.value = "png";
    else fields.background.value = "white";
  }
}

export function showModels(names) {
  if (fields.model.length) return;
  fields.model.append(...names.map((name) => new Option(name)));
  document.getElementById("model-label").hidden = names.length < 2;
}

export function getQuery(boundingBox) {
  const entries = [...new FormData(form), ["bounding_box", boundingBox]];
  const query = new URLSearchParams(entries.filter(([, value]) => value));
  if (query.get("background") === "color") query.set("background", fields.color.value);
  if (fields.model.selectedIndex <= 0) query.delete("model");
  return query;
}

// Every option is part of the name, so that two downloads of one image never share it.
export function getFileName(inputName, query) {
  const parts = [...query]
    .filter(([name]) => name !== "format")
    .map(([name, value]) => {
      if (["model", "output", "background", "canvas_size"].includes(name)) return value;
      return name.split("_")[0] + (value === "true" ? "" : value);
    });
  const suffix = parts.join("-").replaceAll(",", "_").replace(/[^\w.-]/g, "");
  return `${inputName.replace(/\.[^.]*$/, "").replace(/[\\/]/g, "_")}-${suffix}.${query.get("format")}`;
}
