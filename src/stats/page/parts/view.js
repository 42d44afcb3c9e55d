// What the reader has chosen to see. The scope, the order and the filter are kept in the URL, so
// that a link or a reload shows the same.
import {pasteable} from "./keys.js";

const DEFAULTS = {scope: "local", sort: "worst", filter: ""};

export const view = {
  ...DEFAULTS,
  // The ids of the rows that are open, and of the lists that are shown whole.
  open: new Set(),
};

export function readUrl() {
  const given = new URLSearchParams(location.search);
  for (const [name, usual] of Object.entries(DEFAULTS)) view[name] = given.get(name) ?? usual;
}

export function choose(name, value) {
  view[name] = value;
  const query = new URLSearchParams(
    Object.keys(DEFAULTS).filter((each) => view[each] !== DEFAULTS[each]).map((each) => [each, view[each]]));
  // From the document's own URL, which may hold a password that `location` leaves out.
  const url = new URL(document.URL);
  url.search = query;
  history.replaceState(null, "", url);
}

export function toggle(id) {
  if (!view.open.delete(id)) view.open.add(id);
}

// Whether the filter finds any of these texts, as it is shown or as it is copied.
export function matches(...texts) {
  const wanted = view.filter.trim().toLowerCase();
  return !wanted || texts.flat().some((text) => text && `${text}\n${pasteable(text)}`.toLowerCase().includes(wanted));
}
