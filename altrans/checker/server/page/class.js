// The class page. It holds the findings and the teacher's options; the server renders the report from them.

import { encodeFile } from "./class-files.js";
import { getElement, setText } from "./dom.js";
import { initKeyForm, requestJson } from "./server.js";
import { loadSessionValue, saveSessionValue } from "./session.js";
import { getWriterId, sendFeedback } from "./sharing.js";

const reportRoot = getElement("report").attachShadow({ mode: "open" });

/** The encoded files, and their analysis: `{ findings, kindTitles, parseOptions }`. */
let files = loadSessionValue("class-files") ?? [];
let analysis = loadSessionValue("class-analysis");
/** The options of the displayed report. Edits are references by content, which stay valid when files are read again. */
let renderedOptions = loadSessionValue("class-options") ?? { student: "", hints: false, excludedKinds: [], rejectedEdits: [] };
/** Differs from `renderedOptions` only while a render request is in flight. */
let options = renderedOptions;
let sharedEdits = loadSessionValue("class-shared") ?? [];
let lastFeedbackRequest, uploadController, renderController, failedAction;

/** Runs `action`, and on failure shows the error and keeps `action` for a retry. Actions must be idempotent. */
async function runAction(action) {
  getElement("error").hidden = getElement("key-form").hidden = true;
  try {
    await action();
  } catch (error) {
    failedAction = action;
    setText(getElement("problem"), `Sorry, ${error.message}.`);
    getElement("error").hidden = false;
    getElement("retry").hidden = !error.isRetryable;
    getElement("key-form").hidden = error.status !== 401;
    revealParseOptions([error.message]);
  }
}

function revealParseOptions(messages) {
  const details = getElement("parse-options");
  details.open ||= messages.some((message) => message.includes(details.firstElementChild.textContent));
}

function createEditReference([essayIndex, editIndex]) {
  const { essays } = analysis.findings;
  const { text, edits } = essays[essayIndex];
  const { start, end, replacement } = edits[editIndex];
  const occurrence = essays.slice(0, essayIndex).filter((essay) => essay.text === text).length;
  return { text, occurrence, start, end, replacement };
}

/** Returns `[essayIndex, editIndex]`, or null if the current findings lack the edit. */
function findEditId({ text, occurrence, start, end, replacement }) {
  const { essays } = analysis.findings;
  const essay = essays.filter((candidate) => candidate.text === text)[occurrence];
  const index = essay?.edits.findIndex((edit) => edit.start === start && edit.end === end && edit.replacement === replacement);
  return index >= 0 ? [essays.indexOf(essay), index] : null;
}

function isSameEdit(first, second) {
  return ["text", "occurrence", "start", "end", "replacement"].every((field) => first[field] === second[field]);
}

function createReviewBody() {
  const struck = options.rejectedEdits.map(findEditId).filter(Boolean);
  return { findings: analysis.findings, choices: { hints: options.hints, skip: options.excludedKinds, struck } };
}

function requestReport(forReview, signal) {
  const body = { ...createReviewBody(), learner: options.student || null, for_review: forReview };
  return requestJson("POST", "api/class/report", body, signal);
}

/** Analyzes `selectedFiles`, or else the previous files. On failure the displayed report is unchanged. */
async function analyzeFiles(selectedFiles) {
  if (!selectedFiles && !files.length) throw new Error("there are no files to read; choose them first");
  uploadController?.abort();
  const { signal } = (uploadController = new AbortController());
  setText(getElement("status"), "Reading the essays. A class can take a minute or two.");
  try {
    const encodedFiles = selectedFiles ? await Array.fromAsync(selectedFiles, encodeFile) : files;
    const { kinds, limits } = await requestJson("GET", "api/about", undefined, signal);
    files = encodedFiles;
    const parseOptions = Object.fromEntries([...new FormData(getElement("upload"))].filter(([, value]) => value));
    const body = { files, reading: parseOptions };
    checkUploadSize(body, limits.max_megabytes);
    const findings = await requestJson("POST", "api/class/essays", body, signal);
    setAnalysis({ findings, kindTitles: kinds, parseOptions });
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    if (!signal.aborted) setText(getElement("status"), "");
  }
  if (!signal.aborted) await runAction(renderReport);
}

function checkUploadSize(body, maxMegabytes) {
  if (new Blob([JSON.stringify(body)]).size <= maxMegabytes * 1e6) return;
  const largest = body.files.reduce((first, second) => (second.content.length > first.content.length ? second : first));
  throw new Error(`these files are over this server’s limit of ${maxMegabytes} MB; choose fewer (the largest is ${largest.name})`);
}

function setAnalysis(nextAnalysis) {
  // The selection follows the student's essay, since new parse options can change the name.
  const selectedText = analysis?.findings.essays.find((essay) => essay.learner === options.student)?.text;
  const { essays } = nextAnalysis.findings;
  const selected = essays.find((essay) => essay.learner === options.student) ?? essays.find((essay) => essay.text === selectedText);
  renderedOptions = options = { ...options, student: selected?.learner ?? "" };
  analysis = nextAnalysis;
  renderController?.abort();
  reportRoot.replaceChildren(); // Its edit ids index the previous findings.
  saveSessionValue("class-files", null); // Frees quota for the findings, which matter more.
  saveSessionValue("class-analysis", analysis);
  saveSessionValue("class-options", options);
  saveSessionValue("class-files", files);
  createControls();
  revealParseOptions(analysis.findings.problems);
}

function createControls() {
  const { essays } = analysis.findings;
  const students = [...new Set(essays.map((essay) => essay.learner))].sort(new Intl.Collator([], { numeric: true }).compare);
  getElement("student").replaceChildren(new Option("Everything", ""), ...students.map((name) => new Option(name, name)));
  const kinds = new Set(essays.flatMap((essay) => essay.edits.map((edit) => edit.kind)));
  const labels = Object.entries(analysis.kindTitles).filter(([kind]) => kinds.has(kind)).map(([kind, title]) => {
    const label = document.createElement("label");
    label.append(Object.assign(document.createElement("input"), { type: "checkbox", value: kind }), title);
    return label;
  });
  getElement("kinds").replaceChildren(getElement("kinds").firstElementChild, ...labels);
  getElement("report-options").hidden = getElement("export-actions").hidden = false;
  updateControls();
}

function updateControls() {
  getElement("student").value = options.student;
  getElement("hints").checked = options.hints;
  for (const input of getElement("kinds").elements) input.checked = !options.excludedKinds.includes(input.value);
}

/** Applies `changes` to the options and renders. On failure the options revert to those of the displayed report. */
async function renderReport(changes = {}) {
  renderController?.abort();
  const { signal } = (renderController = new AbortController());
  options = { ...options, ...changes };
  updateControls();
  try {
    const { html } = await requestReport(true, signal);
    const page = new DOMParser().parseFromString(html, "text/html");
    reportRoot.replaceChildren(page.querySelector("style"), page.querySelector(".report"));
  } catch (error) {
    if (signal.aborted) return;
    options = renderedOptions;
    updateControls();
    throw error;
  }
  renderedOptions = options;
  saveSessionValue("class-options", options);
  if (sharedEdits.length) runAction(withdrawRestoredEdits);
}

function setIncluded(items, item, isIncluded, isEqual = Object.is) {
  return [...items.filter((other) => !isEqual(other, item)), ...(isIncluded ? [item] : [])];
}

/** The target state comes from the displayed button, so a repeated click cannot reverse a pending one. */
function toggleEdit(button) {
  const id = button.dataset.edit;
  const edit = createEditReference(id.split(",").map(Number));
  const isRejected = button.ariaPressed !== "true";
  const [top, isInEssay] = [button.getBoundingClientRect().top, button.closest(".essay")];
  return runAction(async () => {
    await renderReport({ rejectedEdits: setIncluded(options.rejectedEdits, edit, isRejected, isSameEdit) });
    // The content above the edit has changed height: restore the edit's screen position and focus.
    const newButton = isInEssay && reportRoot.querySelector(`.essay [data-edit="${id}"]`);
    newButton?.focus({ preventScroll: true });
    if (newButton) scrollBy(0, newButton.getBoundingClientRect().top - top);
  });
}

function setSharedEdits(edits) {
  sharedEdits = edits;
  saveSessionValue("class-shared", edits);
}

function shareRejectedEdits() {
  const edits = options.rejectedEdits.filter((edit) => analysis && findEditId(edit));
  if (!edits.length || !getElement("share").checked) return;
  const { policy } = analysis.findings;
  const newEdits = edits.filter((edit) => !sharedEdits.some((other) => isSameEdit(edit, other) && other.policy === policy));
  setSharedEdits([...sharedEdits, ...newEdits.map((edit) => ({ ...edit, policy }))]);
  lastFeedbackRequest = sendFeedback(createReviewBody(), "api/class/feedback");
}

async function withdrawRestoredEdits() {
  await lastFeedbackRequest; // A withdrawal must not overtake the row that it erases.
  for (const edit of sharedEdits) {
    const id = findEditId(edit);
    if (!id || options.rejectedEdits.some((other) => isSameEdit(edit, other))) continue;
    const findings = { ...analysis.findings, policy: edit.policy };
    await requestJson("POST", "api/class/feedback/withdraw", { findings, choices: { struck: [id] }, writer: getWriterId() });
    setSharedEdits(sharedEdits.filter((other) => other !== edit));
    setText(getElement("shared"), "The edit that you put back is no longer shared.");
  }
}

async function downloadReport(format) {
  const filename = `${(format === "html" && options.student) || "report"}.${format}`;
  const content = (await requestReport(false))[format];
  const data = format === "xlsx" ? Uint8Array.from(atob(content), (char) => char.charCodeAt(0)) : content;
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(new Blob([data])), download: filename });
  link.click();
  URL.revokeObjectURL(link.href);
  shareRejectedEdits();
}

for (const id of ["files", "directory"]) {
  getElement(`choose-${id}`).onclick = () => getElement(id).click();
  getElement(id).onchange = ({ target }) => {
    const selectedFiles = [...target.files];
    target.value = "";
    if (selectedFiles.length) runAction(() => analyzeFiles(selectedFiles));
  };
}
getElement("upload").onsubmit = (event) => {
  event.preventDefault();
  runAction(() => analyzeFiles());
};
getElement("retry").onclick = () => runAction(failedAction);
initKeyForm(() => runAction(failedAction));
getElement("report-options").onchange = ({ target: { id, value, checked } }) => {
  if (id === "student") runAction(() => renderReport({ student: value }));
  else if (id === "hints") runAction(() => renderReport({ hints: checked }));
  else if (id !== "share") runAction(() => renderReport({ excludedKinds: setIncluded(options.excludedKinds, value, !checked) }));
};
getElement("report").onclick = getElement("report").onkeydown = (event) => {
  const button = event.composedPath()[0].closest("[data-edit]");
  if (!button || (event.type === "keydown" && !["Enter", " "].includes(event.key))) return;
  event.preventDefault();
  if (event.detail <= 1 && !event.repeat) toggleEdit(button); // A double click or a held key counts once.
};
getElement("print").onclick = () => runAction(async () => {
  await renderReport(); // The latest options may not be rendered yet.
  print();
});
for (const format of ["html", "xlsx", "csv"]) getElement(`save-${format}`).onclick = () => runAction(() => downloadReport(format));
window.onbeforeprint = shareRejectedEdits;
window.onbeforeunload = (event) => void (options.rejectedEdits.length && event.preventDefault()); // Closing clears the session.

if (analysis) {
  for (const [name, value] of Object.entries(analysis.parseOptions)) getElement("upload").elements[name].value = value;
  createControls();
  runAction(renderReport);
}
