// Encoding of a class's files for upload. Content that the server does not read is not sent.

import { encodeBase64 } from "./dom.js";

const TEXT_FILE = /\.(txt|md|markdown|csv|tsv)$/i;
const OFFICE_FILE = /\.(docx|xlsx)$/i;
const XML_MEMBER = /\.(xml|rels)$/i;
const END_RECORD_SIGNATURE = 0x06054b50;
const END_RECORD_SIZE = 22;
const DIRECTORY_ENTRY_SIZE = 46;

/** A file of an unsupported type is sent empty, so that the report still lists it. */
export async function encodeFile(file) {
  const name = file.webkitRelativePath.replace(/^[^/]*\//, "") || file.name; // Omits the selected directory.
  try {
    const blob = OFFICE_FILE.test(name) ? await removeMedia(file) : TEXT_FILE.test(name) ? file : new Blob();
    return { name, content: await encodeBase64(blob) };
  } catch {
    throw new Error(`${name} cannot be opened; choose it again`);
  }
}

/** Copies the XML members of a zip archive, still compressed. Returns `file` if it is not a plain zip archive. */
async function removeMedia(file) {
  const bytes = new Uint8Array(await file.arrayBuffer());
  try {
    return filterArchive(bytes);
  } catch {
    return file; // The server names the cause.
  }
}

/** Field offsets are from the zip specification, APPNOTE.TXT sections 4.3.12 and 4.3.16. */
function filterArchive(bytes) {
  const view = new DataView(bytes.buffer);
  const readUint16 = (offset) => view.getUint16(offset, true);
  const readUint32 = (offset) => view.getUint32(offset, true);
  let endOffset = bytes.length - END_RECORD_SIZE;
  while (readUint32(endOffset) !== END_RECORD_SIGNATURE) endOffset--;

  const directoryOffset = readUint32(endOffset + 16);
  const members = [];
  for (let offset = directoryOffset; members.length < readUint16(endOffset + 10); ) {
    const nameEnd = offset + DIRECTORY_ENTRY_SIZE + readUint16(offset + 28);
    const entryEnd = nameEnd + readUint16(offset + 30) + readUint16(offset + 32);
    const name = new TextDecoder().decode(bytes.subarray(offset + DIRECTORY_ENTRY_SIZE, nameEnd));
    members.push({ name, start: readUint32(offset + 42), entry: bytes.slice(offset, entryEnd) });
    offset = entryEnd;
  }
  members.sort((first, second) => first.start - second.start);

  const [contents, entries] = [[], []];
  let contentSize = 0;
  for (const [index, { name, start, entry }] of members.entries()) {
    if (!XML_MEMBER.test(name)) continue;
    new DataView(entry.buffer).setUint32(42, contentSize, true);
    entries.push(entry);
    contents.push(bytes.subarray(start, members[index + 1]?.start ?? directoryOffset));
    contentSize += contents.at(-1).length;
  }
  const endRecord = new DataView(bytes.slice(endOffset).buffer);
  endRecord.setUint16(8, entries.length, true);
  endRecord.setUint16(10, entries.length, true);
  endRecord.setUint32(12, new Blob(entries).size, true);
  endRecord.setUint32(16, contentSize, true);
  return new Blob([...contents, ...entries, endRecord]);
}
