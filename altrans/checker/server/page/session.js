// JSON values in sessionStorage, which survives reloads and navigation but is private to the tab.

export function loadSessionValue(name) {
  try {
    return JSON.parse(sessionStorage.getItem(`altrans-${name}`));
  } catch {
    return null; // Storage is disabled.
  }
}

/** Returns false if storage is disabled or full. An outdated value is then removed. */
export function saveSessionValue(name, value) {
  try {
    sessionStorage.removeItem(`altrans-${name}`);
    sessionStorage.setItem(`altrans-${name}`, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}
