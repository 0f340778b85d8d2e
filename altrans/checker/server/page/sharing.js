// Feedback. It is sent only while the #share checkbox is checked, and under a random writer id.

import { getElement, setText } from "./dom.js";
import { requestJson } from "./server.js";
import { loadSessionValue, saveSessionValue } from "./session.js";

const WRITER_ID_KEY = "altrans-writer";
const RETRY_DELAY_MS = 3000;
const MAX_SENTENCE_LENGTH = 2000;
const ADD_PATH = "api/feedback";
const WITHDRAW_PATH = "api/feedback/withdraw";
const SUCCESS_MESSAGES = { [ADD_PATH]: "Shared. Thank you.", [WITHDRAW_PATH]: "That decision is no longer shared." };

/** Unacknowledged `{ path, row }` requests, in order. They survive a network failure and a reload. */
let outbox = loadSessionValue("outbox") ?? [];
let lastOperation = Promise.resolve();
let retryTimer;

export function getWriterId() {
  if (!localStorage.getItem(WRITER_ID_KEY)) {
    const bytes = crypto.getRandomValues(new Uint8Array(16));
    localStorage.setItem(WRITER_ID_KEY, Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join(""));
  }
  getElement("forget").hidden = false;
  return localStorage.getItem(WRITER_ID_KEY);
}

function showMessage(message) {
  setText(getElement("shared"), message);
}

/** Runs one operation at a time, so that a withdrawal or a deletion cannot overtake the row that it removes. */
function runSerially(operation) {
  lastOperation = lastOperation.then(operation);
  return lastOperation;
}

function setOutbox(requests) {
  outbox = requests;
  saveSessionValue("outbox", outbox);
}

async function flushOutbox() {
  clearTimeout(retryTimer);
  while (outbox.length) {
    const [request] = outbox;
    try {
      await requestJson("POST", request.path, request.row);
      showMessage(SUCCESS_MESSAGES[request.path]);
    } catch (error) {
      if (error.isRetryable || error.status === 401) {
        showMessage(`Not sent yet: ${error.message}. Trying again.`);
        retryTimer = setTimeout(() => runSerially(flushOutbox), RETRY_DELAY_MS);
        return;
      }
      showMessage(`Not sent: ${error.message}.`);
    }
    setOutbox(outbox.filter((other) => other !== request));
  }
}

function enqueueRequest(path, row) {
  setOutbox([...outbox, { path, row }]);
  runSerially(flushOutbox);
}

/** Returns the row to pass to `withdrawDecision`, or null if nothing is shared. */
export function shareDecision(feedback) {
  if (!getElement("share").checked) return null;
  const sentences = [feedback.draft, feedback.offered, feedback.suggestion];
  if (!sentences.every((sentence) => sentence && sentence.length <= MAX_SENTENCE_LENGTH)) {
    showMessage("Not shared: that sentence is empty or too long.");
    return null;
  }
  const row = { ...feedback, writer: getWriterId() };
  enqueueRequest(ADD_PATH, row);
  return row;
}

export function withdrawDecision(row) {
  enqueueRequest(WITHDRAW_PATH, row);
}

/** Posts `body` once. It bypasses the outbox, so it is never written to browser storage. */
export function sendFeedback(body, path) {
  if (!getElement("share").checked) return undefined;
  return runSerially(async () => {
    try {
      await requestJson("POST", path, { ...body, writer: getWriterId() });
      showMessage(SUCCESS_MESSAGES[ADD_PATH]);
    } catch (error) {
      showMessage(`Not shared: ${error.message}.`);
    }
  });
}

function dropUnsentDecisions() {
  setOutbox(outbox.filter((request) => request.path !== ADD_PATH));
  showMessage("");
}

async function deleteSharedFeedback() {
  try {
    const { deleted } = await requestJson("DELETE", `${ADD_PATH}/${getWriterId()}`);
    showMessage(`Sentences deleted: ${deleted}.`);
  } catch (error) {
    showMessage(`Not deleted: ${error.message}.`);
  }
}

getElement("share").addEventListener("change", (event) => event.target.checked || dropUnsentDecisions());
getElement("forget").onclick = () => {
  dropUnsentDecisions();
  runSerially(deleteSharedFeedback);
};
getElement("forget").hidden = !localStorage.getItem(WRITER_ID_KEY);
runSerially(flushOutbox);
