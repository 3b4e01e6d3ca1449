// Requests to the server, with errors worded for the person at the page.

export class RequestError extends Error {
  constructor(message, isRetryable = false) {
    super(message);
    this.isRetryable = isRetryable;
  }
}

const UNREACHABLE = "The server cannot be reached. Start it, and then press Retry.";
let cachedHealth = null;

async function send(url, options) {
  try {
    const response = await fetch(url, options);
    return { response, body: await response.blob() };
  } catch (error) {
    throw error.name === "AbortError" ? error : new RequestError(UNREACHABLE, true);
  }
}

export async function getHealth() {
  if (!cachedHealth) {
    const { response, body } = await send("health");
    if (!response.ok) throw new RequestError(UNREACHABLE, true);
    cachedHealth = JSON.parse(await body.text());
  }
  return cachedHealth;
}

export async function checkSize(file) {
  const limit = (await getHealth()).max_upload_bytes;
  if (file.size > limit) {
    const megabytes = Math.ceil(file.size / 1e6);
    throw new RequestError(`This file has ${megabytes} MB. Save a copy of at most ${limit / 1e6} MB, for example as a JPEG.`);
  }
}

async function post(image, query, signal, explainRejection) {
  const { response, body } = await send(`predict?${query}`, { method: "POST", body: image, signal });
  if (response.ok) return { image: body, hasSubject: response.headers.get("X-Subject") !== "none" };
  if (![400, 413].includes(response.status)) throw new RequestError("The server is busy. Press Retry in a moment.", true);
  const reason = await body.text().then((text) => JSON.parse(text).error).catch(() => "the file is too large");
  throw new RequestError(await explainRejection(response.status, reason));
}

// The server reads formats and orientations that browsers do not.
export async function fetchOriginal(image, signal) {
  const result = await post(image, "output=original&format=jpg", signal, async (status, reason) => {
    const health = await getHealth();
    if (status === 413 || reason.includes("megapixels")) {
      return `This image is too large. Resize it to at most ${health.max_pixels / 1e6} megapixels.`;
    }
    const formats = `JPEG, PNG, WebP, AVIF, ${health.reads_heic ? "HEIC, " : ""}TIFF, BMP or GIF`;
    return `This file is not an image, or it is damaged. Choose a ${formats} file.`;
  });
  return result.image;
}

export function fetchResult(image, query, signal) {
  return post(image, query, signal, (status, reason) => `Change the options: ${reason.replaceAll("_", " ")}.`);
}
