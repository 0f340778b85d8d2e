// HTTP client for the JSON API. Paths are relative, so the pages also work under a URL prefix.

import { getElement } from "./dom.js";
import { loadSessionValue, saveSessionValue } from "./session.js";

let apiKey = loadSessionValue("key");

/** `message` is shown to the user. `status` is undefined if no complete response arrived. */
export class RequestError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }

  get isRetryable() {
    return [undefined, 429, 502, 503, 504].includes(this.status);
  }
}

export function initKeyForm(onSubmit) {
  getElement("key-form").onsubmit = (event) => {
    event.preventDefault();
    apiKey = getElement("key").value.trim().toWellFormed();
    saveSessionValue("key", apiKey);
    onSubmit(event);
  };
}

export async function requestJson(method, path, body, signal) {
  const headers = { "Content-Type": "application/json" };
  if (apiKey) headers.Authorization = `Bearer ${encodeURIComponent(apiKey)}`; // fetch rejects non-Latin-1 headers.
  let response;
  try {
    response = await fetch(path, { method, headers, signal, body: JSON.stringify(body) });
    if (response.ok) return await response.json();
  } catch {
    throw new RequestError("the server cannot be reached");
  }
  throw new RequestError(await readErrorMessage(response), response.status);
}

async function readErrorMessage(response) {
  if (response.status === 401) return apiKey ? "that key is not right" : "this server needs its key";
  const { detail } = await response.json().catch(() => ({}));
  if (detail) return detail;
  return response.status === 413 ? "that is more than this server takes at once" : "the server is not working just now";
}
