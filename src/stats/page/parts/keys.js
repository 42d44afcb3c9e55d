// heatsink writes a byte that isn't printable as \xNN, and a backslash that would read as the start
// of such an escape as \x5c. These turn a key back into what the reader can use.

const ESCAPE = /\\x([0-9a-f]{2})/g;
const SHOWN_OF_CUT = 32;

export const isBinary = (key) => [...key.matchAll(ESCAPE)].some(([, code]) => code !== "5c");

// A key that is text, as itself. A binary one, as redis-cli reads it.
export function pasteable(key) {
  if (!isBinary(key)) return key.replaceAll("\\x5c", "\\");
  return `"${key.replace(/\\x[0-9a-f]{2}|["\\]/g, (found) => (found.length > 1 ? found : `\\${found}`))}"`;
}

// Whether patternOf() matches no other key.
export const isExact = (key, isCut) => !isCut && !isBinary(key);

// For a "match". JSON can't hold every byte, so "?" stands for one that isn't printable.
export function patternOf(key, isCut = false) {
  const literal = (character) => ("\\*?[]".includes(character) ? `\\${character}` : character);
  const parts = [...key.matchAll(/\\x([0-9a-f]{2})|[^]/gu)].map(([found, code]) => {
    if (!code) return literal(found);
    return code === "5c" ? literal("\\") : "?";
  });
  return isCut ? `${parts.slice(0, SHOWN_OF_CUT).join("")}*` : parts.join("");
}
